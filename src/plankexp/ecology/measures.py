"""The size, shape and shade of each animal. docs/predicting.md defines them."""

from math import atan, pi, sqrt

import numpy as np

from plankexp._utils.compiled import compiled
from plankexp._utils.typing import Array
from plankexp.data.images import Image
from plankexp.data.images.scans import Scan
from plankexp.ecology.body import body_sizes
from plankexp.ecology.contacts import touch_border, touch_others
from plankexp.ecology.packed import PackedMasks
from plankexp.geometry import Mask
from plankexp.instances import Instances

Measures = dict[str, float]

# Each size in pixels, its physical twin, and the power of length in it.
SIZES = (
    ("area_px", "area_um2", 2),
    ("length_px", "length_um", 1),
    ("width_px", "width_um", 1),
    ("equivalent_diameter_px", "equivalent_diameter_um", 1),
    ("perimeter_px", "perimeter_um", 1),
    ("biovolume_px3", "biovolume_um3", 3),
)
PLACE = ("x_px", "y_px", "x0_px", "y0_px", "x1_px", "y1_px")
GREY = ("grey_mean_8bit", "grey_sd_8bit", "grey_min_8bit", "grey_median_8bit", "grey_max_8bit")
CONTACTS = ("touches_border", "touches_animal")
COLUMNS = (*PLACE, *(name for name, _, _ in SIZES), *GREY, *CONTACTS)
PHYSICAL_COLUMNS = ("um_per_px", *(name for _, name, _ in SIZES))


def measure(
    scan: Scan, animals: Instances, um_per_px: float | None = None, counted: Instances | None = None
) -> list[Measures]:
    """`COLUMNS` for each animal and, with a calibration, `PHYSICAL_COLUMNS`.

    To measure objects that are not counted, give the image's `counted` animals too.
    """
    masks = PackedMasks.of(animals.objects)
    shades = np.empty(len(masks.pixels), np.uint8)
    for index in animals.reading_order():
        shades[masks.starts[index] : masks.starts[index + 1]] = scan.read_grey(animals[index].box).ravel()
    neighbours = None if counted is None else PackedMasks.of(counted.objects)
    columns = measure_columns(masks, shades, animals.size, um_per_px, counted=neighbours)
    rows = zip(*(values.tolist() for values in columns.values()))
    return [dict(zip(columns, row)) for row in rows]


def measure_columns(
    masks: PackedMasks,
    shades: Image,
    size: tuple[int, ...],
    um_per_px: float | None = None,
    aspect: float = 1.0,
    counted: PackedMasks | None = None,
) -> dict[str, Array]:
    """The same by column, in an image of `size`. `shades` are its grey values, laid out as the masks are.

    A pixel is `um_per_px` wide and `aspect` times as tall. Only the physical columns take account of that.
    """
    shapes, greys = _measure_all(masks.pixels, shades, masks.starts, masks.boxes)
    x, y, area, *neighbour_pairs = shapes
    length, width, true_length, true_width = body_sizes(masks, aspect)
    sizes = _sizes(area, length, width, _perimeter(area, neighbour_pairs, 1.0))
    columns = dict(zip(PLACE, [x, y, *masks.boxes.T]))
    columns |= {name: values for (name, _, _), values in zip(SIZES, sizes)}
    columns |= dict(zip(GREY, greys))
    columns = {name: values.round(2) for name, values in columns.items()}
    columns["area_px"] = area.astype(int)
    columns["touches_border"] = touch_border(masks.boxes, size).astype(int)
    columns["touches_animal"] = touch_others(masks, counted).astype(int)
    if um_per_px:
        true_perimeter = _perimeter(area, neighbour_pairs, aspect)
        true_sizes = _sizes(area * aspect, true_length, true_width, true_perimeter)
        columns["um_per_px"] = _six_digits(np.full(len(masks), float(um_per_px)))
        for (_, name, power), values in zip(SIZES, true_sizes):
            columns[name] = _six_digits(values * float(um_per_px) ** power)
    return columns


def _sizes(area: Array, length: Array, width: Array, perimeter: Array) -> list[Array]:
    """In the order of `SIZES`."""
    equivalent_diameter = 2 * np.sqrt(area / pi)
    biovolume = pi / 6 * length * width**2
    return [area, length, width, equivalent_diameter, perimeter, biovolume]


def _perimeter(area: Array, neighbour_pairs: list[Array], aspect: float) -> Array:
    """By Crofton's formula, from how often the rows, the columns and the diagonals enter the mask.

    Each kind of line counts by its spacing, and by the range of directions that it stands for.
    """
    in_rows, in_columns, in_diagonals = neighbour_pairs
    slant = atan(aspect)  # of a diagonal, from a row
    by_rows = (area - in_rows) * aspect * slant
    by_columns = (area - in_columns) * (pi / 2 - slant)
    by_diagonals = (2 * area - in_diagonals) * aspect / sqrt(1 + aspect**2) * pi / 4
    return by_rows + by_columns + by_diagonals


def six_digits(value: float) -> float:
    return float(f"{value:.6g}")


def _six_digits(values: Array) -> Array:
    """As `six_digits`, for many values above 0 at once."""
    decimals = 5 - np.floor(np.log10(values))
    # Powers of ten above 1 are exact, and so the result is the float nearest to a short decimal.
    scale = 10 ** abs(decimals)
    return np.where(decimals > 0, (values * scale).round() / scale, (values / scale).round() * scale)


@compiled
def _measure_all(pixels: Array, shades: Image, starts: Array, boxes: Array) -> tuple[Array, Array]:
    """(6, N) as `_shape` gives, with the centroid in the image; and (5, N) as `GREY`."""
    shapes = np.empty((6, len(boxes)))
    greys = np.empty((len(GREY), len(boxes)))
    counts = np.empty(256, np.int32)
    for index in range(len(boxes)):
        x0, y0, x1, y1 = boxes[index]
        mask = pixels[starts[index] : starts[index + 1]]
        for row, value in enumerate(_shape(mask.reshape(y1 - y0, x1 - x0))):
            shapes[row, index] = value
        shapes[0, index] += x0
        shapes[1, index] += y0
        for row, value in enumerate(_grey(shades[starts[index] : starts[index + 1]], mask, counts)):
            greys[row, index] = value
    return shapes, greys


@compiled
def _shape(mask: Mask) -> tuple[float, float, float, float, float, float]:
    """The centroid, the area, and the pairs of neighbours in the rows, the columns and the diagonals.

    The first pixel's centre is (0.5, 0.5).
    """
    height, width = mask.shape
    ones = mask.view(np.uint8)
    area = sum_x = sum_y = in_rows = in_columns = in_diagonals = 0
    for y in range(height):
        left = upper_left = 0
        for x in range(width):
            here = int(ones[y, x])
            upper = int(ones[y - 1, x]) if y > 0 else 0
            area += here
            sum_x += here * x
            sum_y += here * y
            in_rows += here & left
            in_columns += here & upper
            in_diagonals += (here & upper_left) + (left & upper)
            left = here
            upper_left = upper
    x_centre, y_centre = sum_x / area + 0.5, sum_y / area + 0.5
    return x_centre, y_centre, float(area), float(in_rows), float(in_columns), float(in_diagonals)


@compiled
def _grey(shades: Image, mask: Array, counts: Array) -> tuple[float, float, float, float, float]:
    """As `GREY`. `counts` is room for the histogram."""
    counts[:] = 0
    area = total = squares = most = 0
    least = 255
    for at in range(len(mask)):
        weight = 1 if mask[at] else 0
        shade = int(shades[at])
        counts[shades[at]] += weight
        area += weight
        total += weight * shade
        squares += weight * shade * shade
        least = min(least, shade if weight else 255)
        most = max(most, weight * shade)
    mean = total / area
    deviation = sqrt(max(squares / area - mean**2, 0))
    return mean, deviation, float(least), _median(counts, least, area), float(most)


@compiled
def _median(counts: Array, least: int, area: int) -> float:
    level = least
    seen = counts[level]
    while seen <= (area - 1) // 2:
        level += 1
        seen += counts[np.uintp(level)]
    lower = level
    while seen <= area // 2:
        level += 1
        seen += counts[np.uintp(level)]
    return (lower + level) / 2
