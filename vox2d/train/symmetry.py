"""Mirror and turn the cube behind an image, by permuting the image's pixels.

Flipping a Hilbert matrix as a picture would mean nothing in the scan.
"""

from itertools import permutations, product

import numpy as np
import torch
from torch import Tensor

from vox2d.dataset.reader import Dataset
from vox2d.train.batches import to_device
from vox2d.transforms.layout import Layout
from vox2d.volume import Array

EQUAL_SIDES = 0.01  # voxel sides this close, relatively, may be swapped


def swappable_axes(dataset: Dataset) -> int:
    """How many axes have one voxel size in every sample: 3, 2 (x and y) or 1."""
    if dataset.record.settings.spacing_mm:
        return 3
    x, y, z = (dataset.column(f"spacing_{axis}_mm") for axis in "xyz")
    return 1 if not np.allclose(x, y, EQUAL_SIDES) else 3 if np.allclose(x, z, EQUAL_SIDES) else 2


class Symmetries:
    """A move is a row of six numbers: an order of the axes, and which of them to mirror."""

    def __init__(self, layout: Layout, device: torch.device) -> None:
        self._shape, self._device = layout.pixel_of.shape, device
        self._pixel_of = torch.from_numpy(layout.pixel_of.ravel()).to(device)
        self._voxel_of = torch.from_numpy(layout.voxel_of.ravel()).to(device)

    def mirrorings(self) -> Array:
        flips = product(*((0, 1) if length > 1 else (0,) for length in self._shape))
        return np.array([(0, 1, 2, *flip) for flip in flips])

    def draw(self, count: int, swappable: int, random: np.random.Generator) -> Array:
        swappable = min(swappable, sum(length > 1 for length in self._shape))
        orders = np.array([(*order, *range(swappable, 3)) for order in permutations(range(swappable))])
        flips = random.integers(0, 2, (count, 3))
        return np.hstack([orders[random.integers(len(orders), size=count)], flips])

    def apply(self, images: Tensor, moves: Array) -> Tensor:
        """Each image as it would be after np.flip(cube.transpose(order), flips). One move may serve all."""
        strides = np.array([self._shape[1] * self._shape[2], self._shape[2], 1])
        steps = []
        for axis, length in enumerate(self._shape):
            order, flip = moves[:, axis::3].T[..., None]
            source = np.arange(length)
            steps.append(np.where(flip, length - 1 - source, source) * strides[order])
        x, y, z = to_device(np.hstack(steps), self._device).split(self._shape, dim=1)
        voxels = (x[:, :, None, None] + y[:, None, :, None] + z[:, None, None, :]).flatten(1)
        pixels = self._pixel_of[voxels[:, self._voxel_of]]
        flat = images.flatten(2)
        return flat.gather(2, pixels[:, None].expand_as(flat)).view_as(images)
