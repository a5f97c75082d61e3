"""Deformable attention's weighted samples. The plain form spends half a CPU step on storing them all."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from math import floor
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from plankexp.compiled import vectorised

Shape = tuple[int, int]
Array = NDArray[Any]


def deformable_sample(values: Tensor, shapes: Sequence[Shape], points: Tensor, weights: Tensor) -> Tensor:
    """Weighted bilinear samples (B, N, width), in float32.

    `values` is (B, cells of all levels, heads, width / heads), `points` (B, N, heads, levels, P, 2) as x, y
    in [0, 1], and `weights` (B, N, heads, levels, P).
    """
    if values.device.type != "cpu":
        return plain_sample(values, shapes, points, weights)
    return _CompiledSample.apply(np.array(shapes), values, points, weights).flatten(2)


def plain_sample(values: Tensor, shapes: Sequence[Shape], points: Tensor, weights: Tensor) -> Tensor:
    batch, heads = values.shape[0], values.shape[2]
    maps = values.permute(0, 2, 3, 1).flatten(0, 1).split([rows * columns for rows, columns in shapes], dim=2)
    grids, weights = (2 * points - 1).transpose(1, 2).flatten(0, 1), weights.transpose(1, 2).flatten(0, 1)
    total = values.new_zeros(())
    for level, shape in enumerate(shapes):
        sampled = F.grid_sample(maps[level].unflatten(2, shape), grids[:, :, level], align_corners=False)
        total = total + (sampled * weights[:, None, :, level]).sum(-1)
    return total.unflatten(0, (batch, heads)).flatten(1, 2).transpose(1, 2)


class _CompiledSample(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, shapes: Array, *inputs: Tensor) -> Tensor:
        context.shapes = shapes
        context.save_for_backward(*inputs)
        values, points, _ = inputs
        result = values.new_zeros(*points.shape[:3], values.shape[3])
        _for_each_head(_gather, shapes, [*inputs, result])
        return result

    @staticmethod
    def backward(context: Any, *above: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [one.new_zeros(one.shape) for one in context.saved_tensors]
        _for_each_head(_scatter, context.shapes, [*context.saved_tensors, *above, *gradients])
        return None, *gradients


def _for_each_head(kernel: Callable[..., None], shapes: Array, tensors: Sequence[Tensor]) -> None:
    """No two threads write to one place, so the sums do not depend on how many there are."""
    arrays = [tensor.detach().contiguous().numpy() for tensor in tensors]
    jobs = product(range(len(arrays[0])), range(arrays[0].shape[2]))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(lambda job: kernel(job[1], shapes, *(array[job[0]] for array in arrays)), jobs))


@vectorised
def _corner(
    points: Array, shapes: Array, at: tuple[int, int, int, int], corner: int
) -> tuple[int, float, float]:
    """The cell in its level (or -1) of one of the four around a point, and its shares along x and y."""
    rows, columns = shapes[at[2], 0], shapes[at[2], 1]
    x, y = (
        points[at[0], at[1], at[2], at[3], 0] * columns - 0.5,
        points[at[0], at[1], at[2], at[3], 1] * rows - 0.5,
    )
    if not (-1 < x < columns and -1 < y < rows):  # also if it is not a number
        return -1, 0.0, 0.0
    column, row = floor(x) + (corner & 1), floor(y) + (corner >> 1)
    inside = 0 <= column < columns and 0 <= row < rows
    return row * columns + column if inside else -1, 1 - abs(x - column), 1 - abs(y - row)


@vectorised
def _gather(head: int, shapes: Array, values: Array, points: Array, weights: Array, result: Array) -> None:
    for query in range(len(points)):
        start, total = 0, result[query, head]
        for level in range(len(shapes)):
            for point in range(points.shape[3]):
                for corner in range(4):
                    cell, across, down = _corner(points, shapes, (query, head, level, point), corner)
                    if cell >= 0:
                        share = np.float32(weights[query, head, level, point] * across * down)
                        for channel in range(len(total)):
                            total[channel] += share * values[start + cell, head, channel]
            start += shapes[level, 0] * shapes[level, 1]


@vectorised
def _scatter(
    head: int,
    shapes: Array,
    values: Array,
    points: Array,
    weights: Array,
    above: Array,
    to_values: Array,
    to_points: Array,
    to_weights: Array,
) -> None:
    for query in range(len(points)):
        start, gradient = 0, above[query, head]
        for level in range(len(shapes)):
            for point in range(points.shape[3]):
                weight, to_point = weights[query, head, level, point], to_points[query, head, level, point]
                for corner in range(4):
                    cell, across, down = _corner(points, shapes, (query, head, level, point), corner)
                    if cell >= 0:
                        share, dot = np.float32(weight * across * down), np.float32(0)
                        for channel in range(len(gradient)):
                            dot += gradient[channel] * values[start + cell, head, channel]
                            to_values[start + cell, head, channel] += share * gradient[channel]
                        to_weights[query, head, level, point] += dot * across * down
                        to_point[0] += dot * weight * down * shapes[level, 1] * (2 * (corner & 1) - 1)
                        to_point[1] += dot * weight * across * shapes[level, 0] * (2 * (corner >> 1) - 1)
            start += shapes[level, 0] * shapes[level, 1]
