"""A baseline of one plane: the cube's axial plane with the largest mask area, not masked."""

from dataclasses import dataclass

import numpy as np

from vox2d.settings import CubeSettings
from vox2d.transforms.cube import Cube
from vox2d.transforms.layout import Layout
from vox2d.volume import Array, Box, Volume


def slice_layout(level: int) -> Layout:
    side = 2**level
    return Layout(np.arange(side * side).reshape(side, side, 1), (side, side))


def largest_plane(cube: Cube) -> Box:
    z = cube.inner[2].start + int(np.count_nonzero(cube.mask.inside, axis=(0, 1)).argmax())
    return *cube.whole[:2], slice(z, z + 1)


@dataclass(frozen=True)
class Slice:
    settings: CubeSettings
    name = "slice"

    def __call__(self, volume: Volume) -> Array:
        cube = Cube(volume, self.settings)
        return cube.unmasked(largest_plane(cube))[..., 0]
