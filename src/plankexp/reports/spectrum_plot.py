"""Lays out the plot of the normalised size spectrum, with both axes logarithmic. A template draws it."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil, floor, log10, sqrt
from typing import NamedTuple

from plankexp.ecology.spectrum import SizeClass, Spectrum

# The edges of the plotted area, in the picture's pixels.
LEFT = 70
RIGHT = 740
TOP = 15
BOTTOM = 335
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
CROWD_COLOUR = "#0072b255"  # for all lines, when there are more than `COLOURS`


class Line(NamedTuple):
    sample: str
    colour: str
    runs: list[list[tuple[float, float]]]  # of x, y. An empty size class ends a run


class SpectrumPlot(NamedTuple):
    lines: list[Line]
    x_ticks: dict[int, float]  # the place of each power of ten, by its exponent
    y_ticks: dict[int, float]
    size_unit: str
    has_legend: bool
    frame: tuple[int, int, int, int] = (LEFT, TOP, RIGHT, BOTTOM)


@dataclass
class LogAxis:
    """It runs from one power of ten to another."""

    first_exponent: int
    last_exponent: int
    start: float  # in pixels
    end: float

    @classmethod
    def around(cls, values: Iterable[float], start: float, end: float) -> "LogAxis":
        exponents = [log10(value) for value in values]
        first = floor(min(exponents))
        last = max(ceil(max(exponents)), first + 1)
        return cls(first, last, start, end)

    def place(self, value: float) -> float:
        share = (log10(value) - self.first_exponent) / (self.last_exponent - self.first_exponent)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> dict[int, float]:
        exponents = range(self.first_exponent, self.last_exponent + 1)
        return {exponent: self.place(10.0**exponent) for exponent in exponents}


def spectrum_plot(spectrum: Spectrum) -> SpectrumPlot | None:
    """None if no sample has an animal."""
    by_sample = {sample: classes for sample, classes in spectrum.by_sample.items() if classes}
    filled = [one for classes in by_sample.values() for one in classes if one.animals]
    if not filled:
        return None
    x_axis = LogAxis.around(map(_middle, filled), LEFT, RIGHT)
    y_axis = LogAxis.around((one.normalised for one in filled), BOTTOM, TOP)
    has_own_colours = len(by_sample) <= len(COLOURS)
    lines = []
    for number, (sample, classes) in enumerate(by_sample.items()):
        colour = COLOURS[number] if has_own_colours else CROWD_COLOUR
        lines.append(Line(sample, colour, _runs(classes, x_axis, y_axis)))
    size_unit = "µm³" if spectrum.size_unit == "um3" else "px³"
    has_legend = has_own_colours and spectrum.volume_unit is not None
    return SpectrumPlot(lines, x_axis.ticks(), y_axis.ticks(), size_unit, has_legend)


def _runs(classes: list[SizeClass], x_axis: LogAxis, y_axis: LogAxis) -> list[list[tuple[float, float]]]:
    runs: list[list[tuple[float, float]]] = [[]]
    for one in classes:
        if one.animals:
            runs[-1].append((x_axis.place(_middle(one)), y_axis.place(one.normalised)))
        elif runs[-1]:
            runs.append([])
    return runs


def _middle(one: SizeClass) -> float:
    return sqrt(one.low * one.high)
