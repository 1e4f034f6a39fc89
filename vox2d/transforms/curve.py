"""The 3D and 2D Hilbert curves of the Hilbert matrix paper.

Level n + 1 visits its cells in order and runs the level-n curve in each, with the coordinates
rearranged. "YZx" reads: x becomes mirrored y, y becomes mirrored z, z becomes x.
"""

import numpy as np

from vox2d.volume import Array

CURVE_NAME = "hilbert-paper-v1"

_CELLS: dict[int, dict[tuple[int, ...], str]] = {
    2: {(0, 0): "yx", (0, 1): "xy", (1, 1): "xy", (1, 0): "YX"},
    3: {
        (0, 1, 0): "YZx",
        (0, 1, 1): "zXY",
        (0, 0, 1): "zXY",
        (0, 0, 0): "xYZ",
        (1, 0, 0): "xYZ",
        (1, 0, 1): "ZxY",
        (1, 1, 1): "ZxY",
        (1, 1, 0): "yZX",
    },
}


def curve(dimensions: int, level: int) -> Array:
    """The curve's points in order, as (dimensions, points) coordinates."""
    points = np.zeros((dimensions, 1), np.int32)
    for side in (2**n for n in range(level)):
        axes = dict(zip("xyz", points, strict=False)) | dict(zip("XYZ", side - 1 - points, strict=False))
        points = np.hstack(
            [
                [axes[letter] + side * offset for letter, offset in zip(rule, cell, strict=True)]
                for cell, rule in _CELLS[dimensions].items()
            ]
        )
    return points
