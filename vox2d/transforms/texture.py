"""Count grey levels and runs in every axial slice, visiting only the voxels of the mask.

A slice's background is one grey level, so its runs are the gaps between the voxels visited.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from vox2d.volume import Array

GREY_LEVELS, RUN_LEVELS = 256, 16


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return njit(function, cache=True, nogil=True)
    except RuntimeError:  # a read-only install and home: compile in each process instead
        return njit(function, nogil=True)


@_compiled
def voxels_of(planes: Array) -> tuple[Array, Array, Array]:
    """The x and y of each voxel in a [z, y, x] mask, and where in that list each slice starts."""
    depth, height, width = planes.shape
    room = np.count_nonzero(planes) + 1
    xs, ys, starts = np.empty(room, np.uint32), np.empty(room, np.uint32), np.zeros(depth + 1, np.int64)
    count = 0
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                xs[count], ys[count] = x, y
                count += planes[z, y, x]
        starts[z + 1] = count
    return xs[:count], ys[:count], starts


@_compiled
def gather(crop: Array, xs: Array, ys: Array, starts: Array) -> Array:
    values = np.empty(len(xs), np.float64)
    for z in range(len(starts) - 1):
        for i in range(starts[z], starts[z + 1]):
            values[i] = crop[xs[i], ys[i], z]
    return values


def grey_levels(values: Array) -> Array:
    low, high = min(0.0, values.min()), values.max()
    if high == low:
        return np.zeros(len(values), np.uint8)
    values -= low
    values *= GREY_LEVELS
    values /= high - low
    return np.minimum(values, GREY_LEVELS - 1, out=values).astype(np.uint8)


@_compiled
def count_slices(
    levels: Array, xs: Array, ys: Array, starts: Array, width: int, height: int, background: bool
) -> tuple[Array, Array, Array]:
    """Per slice: pixels by grey level, and runs in four directions by level and by length.

    The features need only those two sums of the run-length matrix. With `background`, the pixels
    outside the mask count too, at level 0.
    """
    depth, longest, lines = len(starts) - 1, max(width, height), width + height - 1
    pixels = np.zeros((depth, GREY_LEVELS), np.int64)
    by_level = np.zeros((depth, RUN_LEVELS), np.int64)
    by_length = np.zeros((depth, longest + 1), np.int64)
    reached = np.empty(longest + 2, np.int64)  # how many runs grew to each length
    # For each line across the slice: the position, level and run length of the last pixel seen on it.
    last, level_of, length_of = (
        np.empty(lines, np.int64),
        np.zeros(lines, np.int64),
        np.zeros(lines, np.int64),
    )
    for z in range(depth):
        if starts[z] == starts[z + 1]:
            continue
        for i in range(starts[z], starts[z + 1]):
            pixels[z, levels[i]] += 1
        gaps = by_length[z]
        reached[:] = 0
        for direction in range(4):
            last[:] = -1
            length_of[:] = 0
            for i in range(starts[z], starts[z + 1]):
                level = levels[i] // (GREY_LEVELS // RUN_LEVELS)
                if background and level == 0:
                    continue
                line, position = _on_line(direction, np.int64(xs[i]), np.int64(ys[i]), width)
                gap = np.uint64(position - last[line] - 1)
                goes_on = (gap == 0) & (level_of[line] == level) & (length_of[line] > 0)
                length = length_of[line] * goes_on + 1
                last[line], level_of[line], length_of[line] = position, level, length
                reached[np.uint64(length)] += 1
                by_level[z, level] += length == 1
                gaps[gap] += 1
            if background:
                count = (height, width, lines, lines)[direction]
                for n in range(count):
                    size = (
                        (width, height)[direction] if direction < 2 else min(n + 1, lines - n, width, height)
                    )
                    gaps[size - last[n] - 1] += 1
        if background:
            pixels[z, 0] += width * height - (starts[z + 1] - starts[z])
            by_level[z, 0] = gaps[1:].sum()
        for n in range(1, longest + 1):
            gaps[n] = gaps[n] * background + reached[n] - reached[n + 1]
    return pixels, by_level, by_length[:, 1:]


@njit(inline="always")
def _on_line(direction: int, x: Any, y: Any, width: int) -> tuple[np.uint64, int]:
    """Which line of a direction a pixel is on (unsigned, to index fast), and how far along it."""
    if direction == 0:
        return np.uint64(y), x
    if direction == 1:
        return np.uint64(x), y
    if direction == 2:
        return np.uint64(y + width - 1 - x), min(x, y)
    return np.uint64(x + y), min(width - 1 - x, y)
