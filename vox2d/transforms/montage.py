"""A baseline with the Hilbert matrix's voxels and shape, but the cube's axial planes side by side."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from vox2d.settings import CubeSettings
from vox2d.transforms.cube import Cube
from vox2d.transforms.layout import Layout, plane_shape
from vox2d.volume import Array, Volume


@cache
def montage_layout(level: int) -> Layout:
    """Plane z is the z-th tile, row by row; a tile is indexed [x, y]."""
    side, (height, width) = 2**level, plane_shape(level)
    tiles = np.arange(height * width).reshape(height // side, side, width // side, side)
    return Layout(tiles.transpose(1, 3, 0, 2).reshape(side, side, side), (height, width))


@dataclass(frozen=True)
class Montage:
    settings: CubeSettings
    name = "montage"

    def __call__(self, volume: Volume) -> Array:
        return montage_layout(self.settings.level).flatten_block(*Cube(volume, self.settings).block())
