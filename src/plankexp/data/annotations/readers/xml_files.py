"""Pascal VOC's boxes, and the points of ImageJ's Cell Counter."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from plankexp.data.annotations import marks
from plankexp.data.annotations.marks import BOX, POINT, Size
from plankexp.data.annotations.readers.collector import Label, Mark, check_size
from plankexp.data.spreadsheets import tidy
from plankexp.data.taxonomy import UNNAMED
from plankexp.data.text import read_text
from plankexp.errors import InputError

# The root element of each kind of file.
VOC = "annotation"
CELL_COUNTER = "CellCounter_Marker_File"


def is_annotation_xml(path: Path) -> bool:
    """Microscopes put XML files of their own beside the photos."""
    root = re.search(r"<(\w+)", read_text(path))
    return bool(root and root[1] in (VOC, CELL_COUNTER))


def read_xml(path: Path, size: Size) -> list[Mark]:
    root = _parse(path)
    return list(_voc(root, size) if root.tag == VOC else _cell_counter(root, size))


def stated_photo(path: Path) -> str:
    """The name that the photo had when it was annotated, or an empty one."""
    root = _parse(path)
    return (root.findtext("filename") or root.findtext("Image_Properties/Image_Filename") or "").strip()


def _parse(path: Path) -> Element:
    try:
        root = fromstring(read_text(path))
    except ParseError as error:
        raise InputError(f"{path} is not valid XML: {error}") from error
    except DefusedXmlException as error:
        raise InputError(f"{path} declares XML entities, which are not read") from error
    if root.tag not in (VOC, CELL_COUNTER):
        raise InputError(f"{path} is neither a Pascal VOC file nor a Cell Counter file")
    return root


def _voc(root: Element, size: Size) -> Iterator[Mark]:
    height = int(float(root.findtext("size/height") or 0))
    width = int(float(root.findtext("size/width") or 0))
    check_size((height or size[0], width or size[1]), size)
    for animal in root.findall("object"):
        if animal.find("robndbox/cx") is not None:  # roLabelImg's turned box
            x, y, length, breadth, angle = _numbers(animal, "robndbox/", "cx", "cy", "w", "h", "angle")
            corners = marks.turned_corners(x, y, length, breadth, math.degrees(angle))
            mask = marks.turned_box_mask(corners, size)
        else:
            x0, y0, x1, y1 = _numbers(animal, "bndbox/", "xmin", "ymin", "xmax", "ymax")
            mask = marks.box_mask(x0 - 1, y0 - 1, x1, y1, size)  # VOC counts from 1, and includes both ends
        label = Label(tidy(animal.findtext("name") or "") or UNNAMED)
        is_difficult = tidy(animal.findtext("difficult") or "") == "1"
        yield Mark(label, mask, BOX, ignored=is_difficult)


def _cell_counter(root: Element, size: Size) -> Iterator[Mark]:
    for counter in root.iter("Marker_Type"):
        label = Label(tidy(counter.findtext("Name") or f"Type {counter.findtext('Type')}"))
        for marker in counter.findall("Marker"):
            x, y = _numbers(marker, "", "MarkerX", "MarkerY")
            yield Mark(label, marks.point_mask(x, y, size), POINT)


def _numbers(element: Element, parent: str, *names: str) -> list[float]:
    numbers = []
    for name in names:
        text = element.findtext(parent + name)
        if text is None:
            raise ValueError(f"one of its <{element.tag}> has no {parent}{name}")
        numbers.append(float(text))
    return numbers
