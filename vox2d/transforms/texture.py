"""Count grey levels and runs in every axial slice, visiting only the rectangle around its mask.

The rest of a slice is one grey level, which merely lengthens the first and last run of each line.
The inner loops have no branches, and index with unsigned numbers, which Numba need not wrap around.
"""

from typing import Any

import numpy as np
from numba import njit

from vox2d.transforms.compiled import compiled
from vox2d.volume import Array

GREY_LEVELS, RUN_LEVELS = 256, 16
_UNCOUNTED = RUN_LEVELS  # the level of pixels outside the region


@compiled
def voxels_of(planes: Array) -> tuple[Array, Array, Array]:
    """The x and y of each voxel in a [z, y, x] mask, and where in that list each slice starts."""
    depth, height, width = planes.shape
    xs, ys = np.empty(planes.size, np.uint32), np.empty(planes.size, np.uint32)
    starts = np.zeros(depth + 1, np.int64)
    count = 0
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                xs[count], ys[count] = x, y
                count += planes[z, y, x]
        starts[z + 1] = count
    return xs[:count], ys[:count], starts


@compiled
def gather(crop: Array, xs: Array, ys: Array, starts: Array) -> Array:
    values = np.empty(len(xs), crop.dtype)
    for z in range(len(starts) - 1):
        for i in range(starts[z], starts[z + 1]):
            values[i] = crop[xs[i], ys[i], z]
    return values


@compiled
def quantise(values: Array, low: float, high: float) -> Array:
    levels = np.zeros(len(values), np.uint8)
    if high > low:
        for i in range(len(values)):
            levels[i] = np.int32(min((values[i] - low) * GREY_LEVELS / (high - low), GREY_LEVELS - 1))
    return levels


@compiled
def count_slices(
    levels: Array, xs: Array, ys: Array, starts: Array, width: int, height: int, background: bool
) -> tuple[Array, Array, Array]:
    """Per slice: pixels by grey level, and runs in four directions by level and by length.

    The features need only those two sums of the run-length matrix. With `background`, the pixels
    outside the mask count too, at level 0.
    """
    depth, outside = len(starts) - 1, 0 if background else _UNCOUNTED
    pixels = np.zeros((depth, GREY_LEVELS), np.int64)
    by_level = np.zeros((depth, RUN_LEVELS + 1), np.int64)
    by_length = np.zeros((depth, max(width, height) + 1), np.int64)
    room = (width + 4) * (height + 4)
    ends, level_of = np.zeros(room, np.uint32), np.empty(room, np.uint8)
    for z in range(depth):
        if starts[z] == starts[z + 1]:
            continue
        own = slice(starts[z], starts[z + 1])
        values, x, y, histogram = levels[own], xs[own], ys[own], pixels[z]
        left, right, top = width, 0, np.int64(y[0])
        for i in range(len(x)):
            left, right = min(left, x[i]), max(right, x[i])
        plane = np.empty((y[-1] - top + 1, right - left + 1), np.uint8)
        plane.fill(outside)
        for i in range(len(values)):
            histogram[values[i]] += 1
            plane[np.uint64(y[i] - top), np.uint64(x[i] - left)] = values[i] // (GREY_LEVELS // RUN_LEVELS)
        histogram[0] += background * (width * height - len(values))
        frame = (left, top, width, height) if background else (0, 0, plane.shape[1], plane.shape[0])
        for step in ((1, 0), (0, 1), (1, 1), (-1, 1)):
            for run in range(_find_runs(plane, frame, step, outside, ends[1:], level_of)):
                length = np.uint64(ends[run + 1] - ends[run])
                by_level[z, level_of[run]] += length > 0
                by_length[z, length * (level_of[run] != _UNCOUNTED)] += 1
    return pixels, by_level[:, :RUN_LEVELS], by_length[:, 1:]


@njit(error_model="numpy")
def _find_runs(
    plane: Array, frame: tuple[Any, ...], step: tuple[int, int], outside: int, ends: Array, level_of: Array
) -> np.int64:
    """Lay a slice's lines of one direction end to end, and note each run's end and level. Some are empty.

    `frame` is where `plane` starts in the slice, and the slice's size. Returns the number of runs.
    """
    (left, top, width, height), (dx, dy) = frame, step
    (rows, columns), flat = plane.shape, plane.flat
    count, behind, stride = np.uint64(0), 0, np.uint64(dy * columns + dx)
    from_side = height - dy if dx else 0
    for line in range(from_side + dy * width):
        # Lines enter through the side that `dx` points away from, or through the top.
        x, y = ((dx < 0) * (width - 1), line + dy) if line < from_side else (line - from_side, 0)
        length = _within(x, y, dx, dy, width, height)[1]
        first, last = _within(x - left, y - top, dx, dy, columns, rows)
        level = np.uint8(outside)
        if first < last:
            at = np.uint64((y - top + first * dy) * columns + x - left + first * dx)
            for position in range(behind + first, behind + last):
                ends[count], level_of[count] = position, level
                count += np.uint64(flat[at] != level)
                level, at = flat[at], at + stride
            ends[count], level_of[count] = behind + last, level
            count += np.uint64(level != outside)
        behind += length
        ends[count], level_of[count] = behind, outside
        count += np.uint64(1)
    return np.int64(count)


@njit(inline="always")
def _within(x: int, y: int, dx: int, dy: int, width: int, height: int) -> tuple[int, int]:
    """The range of steps from (x, y) that lie in a rectangle at the origin."""
    if dx < 0:
        x = width - 1 - x
    if dx and dy:
        return max(-x, -y), min(width - x, height - y)
    if dx:
        return -x, (width if 0 <= y < height else 0) - x
    return -y, (height if 0 <= x < width else 0) - y
