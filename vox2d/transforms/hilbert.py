"""The Hilbert matrix: point t of a 3D Hilbert curve goes to point t of a 2D one."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from vox2d.errors import Refused
from vox2d.settings import CubeSettings
from vox2d.transforms.cube import Cube
from vox2d.transforms.curve import curve
from vox2d.transforms.layout import Layout, plane_shape
from vox2d.volume import Array, Volume

_LEVELS = range(9)


@cache
def hilbert_layout(level: int) -> Layout:
    shape = plane_shape(level)
    # At an odd level only the first half of the 2D curve is used, which fills the top half.
    rows, columns = curve(2, (3 * level + 1) // 2)[:, : 8**level]
    pixel_of = np.empty((2**level,) * 3, np.intp)
    pixel_of[tuple(curve(3, level))] = rows * shape[1] + columns
    return Layout(pixel_of, shape)


def hilbert_matrix(cube: ArrayLike) -> Array:
    """(..., 64, 64, 64) -> (..., 512, 512). The level follows from the shape."""
    cube = np.asarray(cube)
    for level in _LEVELS:
        if cube.shape[-3:] == (2**level,) * 3:
            return hilbert_layout(level).flatten(cube)
    raise Refused(f"expected a cube whose side is a power of two up to 256, got shape {cube.shape}")


def hilbert_volume(matrix: ArrayLike) -> Array:
    """The exact inverse of `hilbert_matrix`."""
    matrix = np.asarray(matrix)
    for level in _LEVELS:
        if matrix.shape[-2:] == plane_shape(level):
            return hilbert_layout(level).unflatten(matrix)
    raise Refused(f"expected a Hilbert matrix such as 512 x 512 or 128 x 256, got shape {matrix.shape}")


@dataclass(frozen=True)
class Hilbert:
    settings: CubeSettings
    name = "hilbert"

    def __call__(self, volume: Volume) -> Array:
        return hilbert_layout(self.settings.level).flatten_block(*Cube(volume, self.settings).block())
