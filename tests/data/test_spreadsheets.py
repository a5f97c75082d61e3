"""Tables in the encodings and workbooks that labs keep, and numbers as they type them."""

from datetime import date

import numpy as np
import pytest
from openpyxl import Workbook

from plankexp.data.annotations.truth import read_truth
from plankexp.data.images import write_image
from plankexp.data.spreadsheets import SpreadsheetRow, positive_numbers, read_table
from plankexp.data.text import read_text
from plankexp.ecology.samples import read_sample_table
from plankexp.errors import InputError

WESTERN = [
    "Léman",
    "Volume (µL)",
    "m³",
    "São João",
    "43°41'N",
    "Höör Päijänne",
    "Großer See",
    "œuf",
    "Tromsø",
]
JAPANESE = ["琵琶湖", "ミジンコ", "霞ヶ浦", "湖1", "分割率"]


def read(path):
    return read_table(path, lambda names: "image" in names, "image")


def workbook(path, **sheets):
    book = Workbook()
    for name, lines in sheets.items():
        sheet = book.create_sheet(name)
        for line in lines:
            sheet.append(line)
    book.save(path)
    return path


@pytest.mark.parametrize("rows", [0, 2000])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_keeps_every_word(tmp_path, encoding, rows):
    for word in WESTERN + JAPANESE:
        text = "image,volume_l\n" + "a,1\n" * rows + f"{word},2\n" + "b,1\n" * (rows // 7)
        (tmp_path / "t.csv").write_text(text, encoding, newline="\r\n")
        assert read_text(tmp_path / "t.csv") == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("image;station;Volume (m³);µm/px\nIMG_1.jpg;Lac Léman;2,5;3\nIMG_2.jpg;Zürichsee;4;3\n", "cp1252"),
        ("image,sample,Volume (µL),subsample_fraction\na.png,Tromsø,200,½\n", "cp1252"),
        ("image,taxon,count\na.png,ミジンコ,12\na.png,ワムシ,3\n", "cp932"),
        ("image,volume_l,備考\n琵琶湖_1.png,20,表層\n", "cp932"),
    ],
)
def test_short_tables_from_windows_keep_their_letters(tmp_path, text, encoding):
    (tmp_path / "t.csv").write_text(text, encoding, newline="\r\n")
    assert read_text(tmp_path / "t.csv") == text


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", WESTERN),
        ("cp932", JAPANESE),
        ("cp1250", ["Łódź"]),
        ("cp1251", ["Байкал"]),
        ("gbk", ["太湖"]),
    ],
)
def test_a_misread_name_is_refused_and_never_taken_for_another_photo(tmp_path, capsys, encoding, words):
    for word in [*words, "a"]:
        write_image(tmp_path / f"images/{word}.png", np.zeros((8, 8), np.uint8))
    for number, word in enumerate(words):
        path = tmp_path / f"{number}.csv"
        path.write_text(f"image,count\na.png,1\n{word}.png,7\n", encoding)
        try:
            counts = {image.name: image.counts for image in read_truth(path).images.values()}
        except InputError as error:
            assert f"{path}, line 3: there is no image" in str(error) or "CSV UTF-8" in str(error)
        else:
            assert counts == {"a.png": {0: 1}, f"{word}.png": {0: 7}}
            assert capsys.readouterr().err.count(f"{path} is read as") == 1


@pytest.mark.parametrize(
    "table", ["Volume (µL)\na,2", "Volume (m³)\na,2", "µm/px,volume_l\na,2,1", "volume_l\na,1½"]
)
def test_a_unit_or_a_sign_that_is_misread_gives_no_number(tmp_path, table):
    (tmp_path / "t.csv").write_text(f"image,{table}".encode("cp1252").decode("cp932"), "utf-8-sig")
    with pytest.raises(InputError, match=r"t\.csv"):
        read_sample_table(tmp_path / "t.csv", None, False, stations=False)


def test_a_workbook_reads_as_its_cells_show(tmp_path):
    lines = [[], ["Survey"], ["Image", "Volume (L)", "Date"], [7, 1.125, date(2024, 6, 1)], ["湖", "#DIV/0!"]]
    first, second = read(workbook(tmp_path / "t.xlsx", notes=[["Calm"]], samples=lines))
    assert first.cells == {"image": "7", "volume_l": "1.125", "date": "2024-06-01"}
    assert positive_numbers([first], ["volume_l"]) == [{"volume_l": 1.125}]
    with pytest.raises(InputError, match=r"row 5: volume_l .* not #DIV/0!"):
        positive_numbers([second], ["volume_l"])


def test_no_sheet_is_passed_over_and_a_damaged_workbook_is_named(tmp_path):
    path = workbook(tmp_path / "t.xlsx", june=[["image"], ["a"]], july=[["image"], ["b"]])
    with pytest.raises(InputError, match="june and july"):
        read(path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match=r"t\.xlsx as a workbook"):
        read(path)


@pytest.mark.parametrize(
    ("text", "value"),
    [("1 1/2", 1.5), ("1½", 1.5), ("⅛", 0.125), ("1 / 8", 0.125), ("1 250", 1250), ("1.250.000", 1_250_000)],
)
def test_numbers_as_typed(text, value):
    assert positive_numbers([SpreadsheetRow("here", {"v": text})], ["v"]) == [{"v": value}]


@pytest.mark.parametrize("text", ["1 5", "10³", "1_0", "1-1/2", "1/0", "1 250/3", "1/4/2024", "1:8", "2 3 4"])
def test_what_is_no_number_is_not_read_as_one(text):
    with pytest.raises(InputError, match="must be a number"):
        positive_numbers([SpreadsheetRow("here", {"v": text})], ["v"])


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        (["東京湾", "相模湾"], "cp932"),
        (["諏訪湖"], "cp932"),
        (["琵琶湖", "鶴池"], "utf-16"),
        (["l\u2019hélice", "d\u2019eau"], "cp1252"),
    ],
)
def test_a_few_short_names_keep_their_letters(tmp_path, names, encoding):
    (tmp_path / "t.csv").write_bytes("\n".join(["lake,n", *(f"{name},1" for name in names)]).encode(encoding))
    rows = read_table(tmp_path / "t.csv", lambda columns: "lake" in columns, "lake")
    assert [row.cells["lake"] for row in rows] == names
