"""An animal's length along its body, however it bends, and without its antennae.

All the steps are in one file, because a compiled function may call only those of its own file. An index is
made unsigned (`np.uintp`) in the inner loops, which spares numba its check for negative indices.
"""

from math import atan2, cos, hypot, sin, sqrt

import numpy as np
from numpy.typing import NDArray

from plankexp._utils.compiled import compiled
from plankexp._utils.typing import Array
from plankexp.ecology.gaps import solid_masks
from plankexp.ecology.necks import may_have_necks, with_wide_necks
from plankexp.ecology.packed import PackedMasks
from plankexp.geometry import Mask

LIMB_BELOW = 0.3  # of the body's width
CRACK_BELOW = 0.1  # of the body's width
MIN_CRACK = 2  # pixels; a body too thin for such a crack is not searched for any
CRACK_GRID = 4  # pixels between the points from which the body's width is estimated for that
STRAIGHT_ABOVE = 0.9  # share of its convex hull that the body fills
RIM = 0.25  # pixels that a width is too large by, because depths run between pixel centres
MAX_DEPTH = 30_000  # pixels; its square fits 32 bits
SIDEWAYS, DIAGONAL = 70, 99  # the lengths of a path's steps, as whole numbers in the ratio 1 to √2
UNREACHED = 2**30
REACH_STEP = 0.25  # pixels

Points = NDArray[np.float64]  # (N, 2) x, y


def body_sizes(masks: PackedMasks, aspect: float = 1.0) -> Array:
    """(4, N): the length and the width if pixels were square, then the same in the true shape.

    A true pixel is `aspect` times as tall as it is wide, and the unit is its width. The length follows the
    midline to the outline, and the width is that of the widest part. Holes, gaps and cracks count as body.
    """
    solid = solid_masks(masks)
    traced = _trace_all(solid.pixels, solid.starts, solid.boxes, float(aspect))
    sizes, missed = traced[:4], traced[4]
    for index in np.flatnonzero(may_have_necks(solid.boxes, sizes[0], sizes[1], missed)).tolist():
        widened = with_wide_necks(solid[index].mask, LIMB_BELOW)
        if widened is not None:
            length, _, true_length, _, _ = _trace(widened, float(aspect))
            sizes[0, index] = max(sizes[0, index], length)
            sizes[2, index] = max(sizes[2, index], true_length)
    return sizes


@compiled
def _trace_all(pixels: Array, starts: Array, boxes: Array, aspect: float) -> Array:
    """(5, N): what `_trace` gives for each mask."""
    sizes = np.empty((5, len(boxes)))
    for index in range(len(boxes)):
        height = boxes[index, 3] - boxes[index, 1]
        mask = pixels[starts[index] : starts[index + 1]].reshape(height, -1)
        traced = _trace(_framed(mask, 1), aspect)
        for row in range(5):
            sizes[row, index] = traced[row]
    return sizes


@compiled
def _trace(mask: Mask, aspect: float) -> tuple[float, float, float, float, float]:
    """One column of `body_sizes`, then the share of the thick parts that lie apart from the traced one.

    The mask has a false frame.
    """
    _close_cracks(mask)
    upright = _upright_squares(mask)
    depths = _squared_depths(upright, mask.shape[1])
    deepest = int(depths.argmax())
    radius = sqrt(depths[deepest])
    width = 2 * radius - RIM
    true_width = 2 * _true_radius(upright, depths, deepest, aspect) - RIM

    step = max(1, int(LIMB_BELOW * radius))  # without limbs, the body can be traced on this coarser grid
    grid = _framed(_without_limbs(mask, depths, LIMB_BELOW * radius), step)
    missed = 0.0
    if not _is_straight(grid):
        row, column = divmod(deepest, mask.shape[1])
        pixels_before = np.count_nonzero(grid)
        body = _keep_part(grid, round(row / step) + 1, round(column / step) + 1)
        missed = 1 - len(body) / pixels_before
        if len(body) == pixels_before or not _is_straight(grid):
            line = _midline(body, grid, max(1.5 * radius, 4) / step)
            # A closed coil has no ends to trace, but it is still as long as its area needs.
            area = len(body) * step**2
            length = max(_length(mask, line, step, 1.0), area / width)
            true_length = max(_length(mask, line, step, aspect), area * aspect / true_width)
            return _longer_first(length, width) + _longer_first(true_length, true_width) + (missed,)
    moments = _moments(grid)
    length = _length(mask, _axis(moments, 1.0), step, 1.0)
    true_length = _length(mask, _axis(moments, aspect), step, aspect)
    return _longer_first(length, width) + _longer_first(true_length, true_width) + (missed,)


@compiled
def _longer_first(first: float, second: float) -> tuple[float, float]:
    return max(first, second), min(first, second)


@compiled
def _framed(mask: Mask, step: int) -> Mask:
    """Every `step`th pixel, with a false frame around."""
    height = (mask.shape[0] + step - 1) // step
    width = (mask.shape[1] + step - 1) // step
    framed = np.zeros((height + 2, width + 2), np.bool_)
    for y in range(height):
        for x in range(width):
            framed[y + 1, x + 1] = mask[np.uintp(y * step), np.uintp(x * step)]
    return framed


@compiled
def _close_cracks(mask: Mask) -> None:
    """Fill the places where a row or a column leaves the mask and is soon back."""
    if CRACK_BELOW * (min(mask.shape) + CRACK_GRID) < MIN_CRACK:
        return
    coarse = _framed(mask, CRACK_GRID)
    coarse_radius = sqrt(_squared_depths(_upright_squares(coarse), coarse.shape[1]).max())
    widest = int(CRACK_BELOW * (2 * CRACK_GRID * coarse_radius))
    if widest < MIN_CRACK:
        return
    long_ago = -widest - 2
    last_rows = np.full(mask.shape[1], long_ago)
    for y in range(mask.shape[0]):
        last_column = long_ago
        for x in range(mask.shape[1]):
            if not mask[y, x]:
                continue
            if 1 < x - last_column <= widest + 1:
                mask[y, last_column:x] = True
            if 1 < y - last_rows[x] <= widest + 1:
                mask[last_rows[x] : y, x] = True
            last_column = x
            last_rows[x] = y


@compiled
def _upright_squares(mask: Mask) -> Array:
    """Flat: each pixel's squared distance to the water above or below it. The mask has a false frame."""
    height, width = mask.shape
    distances = np.zeros(mask.shape, np.int32)
    for y in range(1, height - 1):
        for x in range(width):
            from_above = min(distances[y - 1, x] + 1, MAX_DEPTH)
            distances[y, x] = from_above if mask[y, x] else 0
    for y in range(height - 2, 0, -1):
        for x in range(width):
            distances[y, x] = min(distances[y, x], distances[y + 1, x] + 1)
    squares = distances.ravel()
    for at in range(len(squares)):
        squares[at] *= squares[at]
    return squares


@compiled
def _squared_depths(upright: Array, width: int) -> Array:
    """Flat: each pixel's squared distance to the nearest water, found by looking ever further sideways.

    The rows are searched end to end as one. That is right, because each ends in the false frame.
    """
    depths = upright.copy()
    for shift in range(1, width // 2 + 1):
        deepest = np.int32(0)
        for left in range(len(depths) - 2 * shift):
            middle = np.uintp(left + shift)
            beside = min(upright[left], upright[np.uintp(left + 2 * shift)])
            depths[middle] = min(depths[middle], np.int32(beside + shift * shift))
            deepest = max(deepest, depths[middle])
        if (shift + 1) ** 2 >= deepest:
            break
    return depths


@compiled
def _true_radius(upright: Array, depths: Array, deepest: int, aspect: float) -> float:
    """The radius of the largest disc inside the body, when pixels are `aspect` times as tall as wide."""
    if aspect == 1:
        return sqrt(depths[deepest])
    weight = aspect**2
    best = _true_squared_depth(upright, deepest, weight, 0.0)
    shallow = int(best / max(weight, 1))  # a pixel that is no deeper than this cannot do better
    for at in range(len(depths)):
        if depths[at] > shallow:
            best = max(best, _true_squared_depth(upright, at, weight, best))
    return sqrt(best)


@compiled
def _true_squared_depth(upright: Array, at: int, weight: float, to_beat: float) -> float:
    """Of one pixel. The search stops early once it is clear that the depth is not above `to_beat`."""
    depth = weight * upright[at]
    shift = 1
    while shift * shift < depth and depth > to_beat:
        beside = min(upright[at - shift], upright[at + shift])
        depth = min(depth, weight * beside + shift * shift)
        shift += 1
    return depth


@compiled
def _without_limbs(mask: Mask, depths: Array, limb: float) -> Mask:
    """All that a disc of radius `limb` can reach while it stays inside the mask."""
    squared_limb = int(limb**2)
    if squared_limb == 0:
        return mask
    width = mask.shape[1]
    opened = np.zeros(mask.size, np.bool_)
    spread = depths > squared_limb  # the disc's centres, which are then spread sideways
    half_chord = 0
    for down in range(int(sqrt(squared_limb)), -1, -1):
        while (half_chord + 1) ** 2 + down**2 <= squared_limb:
            half_chord += 1
            spread = _widened(spread)
        shift = down * width
        for at in range(len(opened) - shift):
            opened[at] |= spread[np.uintp(at + shift)]
        for at in range(len(opened) - shift):
            opened[np.uintp(at + shift)] |= spread[at]
    return opened.reshape(mask.shape)


@compiled
def _widened(flat: Array) -> Array:
    widened = np.zeros(len(flat), np.bool_)
    for at in range(len(flat) - 2):
        widened[at + 1] = flat[at] | flat[at + 1] | flat[at + 2]
    return widened


@compiled
def _neighbours(width: int) -> tuple[int, int, int, int, int, int, int, int]:
    """The steps in a flat image: four sideways, then four diagonal."""
    return -1, 1, -width, width, -width - 1, -width + 1, width - 1, width + 1


@compiled
def _keep_part(mask: Mask, row: int, column: int) -> Array:
    """Clear all that is not joined to that pixel. Returns the flat indices of the rest, the nearest first."""
    unseen = mask.ravel()
    found = np.empty(mask.size, np.int32)
    found[0] = row * mask.shape[1] + column
    unseen[found[0]] = False
    count = 1
    done = 0
    while done < count:
        pixel = found[np.uintp(done)]
        for step in _neighbours(mask.shape[1]):
            # Each neighbour is written down, but only an unseen one is kept. That spares a slow branch.
            found[np.uintp(count)] = pixel + step
            count += 1 if unseen[np.uintp(pixel + step)] else 0
            unseen[np.uintp(pixel + step)] = False
        done += 1
    unseen[:] = False
    for at in range(count):
        unseen[np.uintp(found[at])] = True
    return found[:count]


@compiled
def _is_straight(mask: Mask) -> bool:
    height, width = mask.shape
    # For each row that has pixels: its number, its rightmost pixel, and its leftmost one mirrored.
    ends = np.empty((4, height), np.int64)
    rows = 0
    area = 0
    for y in range(height):
        left = width
        right = 0
        for x in range(width):
            area += 1 if mask[y, x] else 0
            left = min(left, x if mask[y, x] else width)
            right = x if mask[y, x] else right
        if left < width:
            ends[0, rows] = y
            ends[1, rows] = right
            ends[2, rows] = -left
            rows += 1
    hull = _half_hull(ends[0, :rows], ends[1], ends[3]) + _half_hull(ends[0, :rows], ends[2], ends[3])
    return area >= STRAIGHT_ABOVE * hull


@compiled
def _half_hull(y: Array, x: Array, corners: Array) -> float:
    """The area between x = 0 and the convex hull of the points, with half a pixel around the hull.

    `corners` is room to work in.
    """
    count = 0
    for new in range(len(y)):
        while count > 1:
            first = corners[count - 2]
            second = corners[count - 1]
            if (x[second] - x[first]) * (y[new] - y[first]) > (x[new] - x[first]) * (y[second] - y[first]):
                break
            count -= 1
        corners[count] = new
        count += 1
    area = (x[corners[0]] + x[corners[count - 1]]) / 2
    for at in range(1, count):
        upper = corners[at - 1]
        lower = corners[at]
        down = y[lower] - y[upper]
        edge = sqrt((x[lower] - x[upper]) ** 2 + down**2)
        area += ((x[upper] + x[lower]) * down + edge) / 2
    return area


@compiled
def _moments(mask: Mask) -> tuple[float, float, float, float, float]:
    """The mean x and y of the pixels, then their covariances xx, xy and yy."""
    count = sum_x = sum_y = sum_xx = sum_xy = sum_yy = 0
    for y in range(mask.shape[0]):
        in_row = row_x = 0
        for x in range(mask.shape[1]):
            weight = 1 if mask[y, x] else 0
            in_row += weight
            row_x += weight * x
            sum_xx += weight * x * x
        count += in_row
        sum_x += row_x
        sum_y += in_row * y
        sum_xy += row_x * y
        sum_yy += in_row * y * y
    mean_x, mean_y = sum_x / count, sum_y / count
    xx = sum_xx / count - mean_x**2
    xy = sum_xy / count - mean_x * mean_y
    yy = sum_yy / count - mean_y**2
    return mean_x, mean_y, xx, xy, yy


@compiled
def _axis(moments: tuple[float, float, float, float, float], aspect: float) -> Points:
    """Two points on the principal axis of the true shape, well inside the body."""
    mean_x, mean_y, xx, xy, yy = moments
    xy *= aspect
    yy *= aspect**2
    angle = atan2(2 * xy, xx - yy) / 2
    variance = (xx + yy + hypot(2 * xy, xx - yy)) / 2
    spread = sqrt(max(variance, 1e-6))
    right = spread * cos(angle)
    down = spread * sin(angle) / aspect
    return np.array(((mean_x - right, mean_y - down), (mean_x + right, mean_y + down)))


@compiled
def _path_lengths(body: Array, mask: Mask, start: int) -> Array:
    """Flat: from pixel `start` to each pixel of the body, by paths inside it. A pixel is `SIDEWAYS` long."""
    lengths = np.zeros(mask.size, np.int32)
    for pixel in body:
        lengths[np.uintp(pixel)] = UNREACHED
    lengths[start] = 0
    left, right, up, down, up_left, up_right, down_left, down_right = _neighbours(mask.shape[1])
    is_waiting = np.zeros(mask.size, np.bool_)
    queue = np.empty(len(body) + 1, np.int32)  # a ring
    queue[0] = start
    first = 0
    last = 1
    while first != last:
        pixel = queue[np.uintp(first)]
        first = first + 1 if first < len(body) else 0
        is_waiting[np.uintp(pixel)] = False
        here = lengths[np.uintp(pixel)]
        for way, step in enumerate((left, right, up, down, up_left, up_right, down_left, down_right)):
            other = np.uintp(pixel + step)
            length = here + (SIDEWAYS if way < 4 else DIAGONAL)
            if length < lengths[other]:
                lengths[other] = length
                if not is_waiting[other]:
                    is_waiting[other] = True
                    queue[np.uintp(last)] = other
                    last = last + 1 if last < len(body) else 0
    return lengths


@compiled
def _midline(body: Array, mask: Mask, spacing: float) -> Points:
    """The centres of slices across the body, from one end to the other."""
    from_head = _path_lengths(body, mask, body[-1])
    tail = body[from_head[body].argmax()]
    from_tail = _path_lengths(body, mask, tail)
    start = -from_tail[body[-1]]
    span = 2 * from_head[tail]  # the difference of the two lengths runs from `start` over this
    slices = max(2, round(span / (2 * SIDEWAYS * spacing)))
    sums = np.zeros((slices, 3))  # of x, of y, and of pixels
    slices_per_length = slices / (span + 1e-4)
    for pixel in body:
        y, x = divmod(np.uint32(pixel), np.uint32(mask.shape[1]))
        position = from_head[np.uintp(pixel)] - from_tail[np.uintp(pixel)] - start
        part = np.uintp(position * slices_per_length)
        sums[part, 0] += x
        sums[part, 1] += y
        sums[part, 2] += 1
    line = np.empty((slices, 2))
    count = 0
    for at in range(slices):
        if sums[at, 2]:
            line[count, 0] = sums[at, 0] / sums[at, 2]
            line[count, 1] = sums[at, 1] / sums[at, 2]
            count += 1
    return line[:count] if count > 1 else _axis(_moments(mask), 1.0)


@compiled
def _length(mask: Mask, line: Points, step: int, aspect: float) -> float:
    """Along `line`, which lies on the framed grid of every `step`th pixel, and on to the mask's outline."""
    length = _reach(mask, line, 1, 0, step, aspect) + _reach(mask, line, -2, -1, step, aspect)
    for at in range(1, len(line)):
        right = line[at, 0] - line[at - 1, 0]
        down = line[at, 1] - line[at - 1, 1]
        length += step * sqrt(right**2 + (aspect * down) ** 2)
    return length


@compiled
def _reach(mask: Mask, line: Points, inner: int, end: int, step: int, aspect: float) -> float:
    """How far the mask goes on past the line's point `end`, coming from its point `inner`."""
    right = line[end, 0] - line[inner, 0]
    down = line[end, 1] - line[inner, 1]
    norm = sqrt(right**2 + down**2)
    if norm < 1e-9:
        return 0.0
    right /= norm
    down /= norm
    end_x = (line[end, 0] - 1) * step
    end_y = (line[end, 1] - 1) * step
    reach = 0.0
    while True:
        x = end_x + (reach + REACH_STEP / 2) * right
        y = end_y + (reach + REACH_STEP / 2) * down
        is_inside = 0 < x < mask.shape[1] - 1 and 0 < y < mask.shape[0] - 1
        if not is_inside or not mask[np.uintp(np.rint(y)), np.uintp(np.rint(x))]:
            return reach * sqrt(right**2 + (aspect * down) ** 2)
        reach += REACH_STEP
