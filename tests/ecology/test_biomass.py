"""Length-weight tables as people save them, against weights worked out by hand."""

import math

import pytest
from openpyxl import Workbook

from plankexp.data.taxonomy import Taxon
from plankexp.ecology.biomass import read_length_weights
from plankexp.errors import InputError

HEADER = "taxon,a,b,length_unit,weight_unit\n"
DAPHNIA = Taxon("Daphnia pulex", {"class": "Branchiopoda", "family": "Daphniidae", "genus": "Daphnia"})
TWO_MILLIMETRES = {"length_um": 2000, "feret_um": 1000}
WEIGHT = 4.34 * 2**2.829  # µg


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "weights.csv").write_text(text, encoding=encoding)
    return read_length_weights(tmp_path / "weights.csv")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (HEADER + "Daphnia,4.34,2.829,mm,ug", "utf-8"),
        ("Weights\n\nSpecies;a;b;Length unit;Weight unit\nDAPHNIA;4,340;2,829;mm;µg", "cp1252"),
        ("taxon\tln(a)\tb\tlength_unit\tweight_unit\nDaphnia\t1.46787\t2.829\tMM\tμg DW", "utf-16"),
        (
            "taxon,log10 a,b,length_unit,weight_unit,source\nDaphnia,\u22122.36251,2.829,mm,mg,a book",
            "utf-8-sig",
        ),
        (HEADER + f"Cladocera,,,,\nDaphnia,{4.34e3 / 1000**2.829:E},2.829,µm,ng\nBosmina,NA,NA,,", "utf-8"),
    ],
)
def test_one_equation_gives_one_weight_however_it_is_written(tmp_path, text, encoding):
    weights = read(tmp_path, text, encoding)
    assert weights.of(DAPHNIA).micrograms(TWO_MILLIMETRES) == pytest.approx(WEIGHT, rel=1e-4)
    assert weights.of(Taxon("Bosmina")) is None


def test_a_workbook(tmp_path):
    book = Workbook()
    book.active.append(["Taxon", "ln a", "b", "Length unit", "Weight unit", "Measure"])
    book.active.append(["Daphnia", math.log(4.34), 2.829, "mm", "µg C", "Feret"])
    book.save(tmp_path / "weights.xlsx")
    weights = read_length_weights(tmp_path / "weights.xlsx")
    assert weights.of(DAPHNIA).micrograms(TWO_MILLIMETRES) == pytest.approx(4.34)
    assert weights.kind == "C"


def test_the_nearest_group_serves_and_pixels_give_no_weight(tmp_path):
    equation = read(tmp_path, HEADER + "Branchiopoda,1,1,mm,ug\nDaphniidae,5,1,mm,ug").of(DAPHNIA)
    assert equation.micrograms(TWO_MILLIMETRES) == pytest.approx(10)
    assert equation.micrograms({"length_px": 30}) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("taxon,a,b\nDaphnia,4,3", "no column length_unit"),
        ("taxon,log a,b,length_unit,weight_unit\nDaphnia,1,3,mm,ug", "which logarithm"),
        ("taxon,a,ln a,b,length_unit,weight_unit\nDaphnia,1,0,3,mm,ug", "keep one"),
        ("taxon,ln a,b,length_unit,weight_unit\nDaphnia,900,3,mm,ug", "too large"),
        (HEADER + "Daphnia,4,3,,ug", "line 2: length_unit must be one of"),
        (HEADER + "Daphnia,4,3,px,ug", "not 'px'"),
        (HEADER + "Daphnia,4,3,mm,ug/L", "weight_unit must be"),
        (HEADER + "Daphnia,-4,3,mm,ug", "logarithm's column"),
        (HEADER + "Daphnia,4,,mm,ug", "b must be a number"),
        (HEADER + "Daphnia,4,30,mm,ug", "between 0 and 6"),
        (HEADER + ",4,3,mm,ug", "names no taxon"),
        (HEADER + "Daphnia,,,mm,ug", "no row with coefficients"),
        (HEADER + "Daphnia,4,3,mm,ug\ndaphnia,5,3,mm,ug", "listed twice"),
        (HEADER + "Daphnia,4,3,mm,ug C\nBosmina,5,3,mm,ug DW", "two kinds of weight"),
        (HEADER.replace(",", ";") + "Daphnia;4,340;3;mm;ug", "thousands or decimals"),
    ],
)
def test_what_is_in_doubt_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
