import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import vox2d
from vox2d.train.symmetry import Symmetries, swappable_axes
from vox2d.transforms import LAYOUTS


@given(st.sampled_from(list(LAYOUTS)), st.integers(1, 4), st.integers(0, 999))
def test_permuting_pixels_equals_turning_the_volume(name, level, seed):
    layout, random = LAYOUTS[name](level), np.random.default_rng(seed)
    cubes = random.random((5, 2, *layout.pixel_of.shape))
    symmetries = Symmetries(layout, torch.device("cpu"))
    moves = symmetries.draw(5, 3, random)
    found = symmetries.apply(
        torch.from_numpy(np.array([[layout.flatten(c) for c in cube] for cube in cubes])), moves
    )
    for cube, (order, flips), image in zip(cubes, moves.reshape(5, 2, 3), found, strict=True):
        turned = np.flip(cube[1].transpose(order), np.flatnonzero(flips))
        np.testing.assert_array_equal(image[1], layout.flatten(turned))


@pytest.mark.parametrize(("swappable", "count"), [(1, 8), (2, 16), (3, 48)])
def test_only_equal_axes_are_swapped(swappable, count):
    moves = Symmetries(LAYOUTS["hilbert"](2), torch.device("cpu")).draw(
        2000, swappable, np.random.default_rng(0)
    )
    assert len(np.unique(moves, axis=0)) == count and (moves[:, swappable:3] == np.arange(swappable, 3)).all()


def test_the_voxels_decide_which_axes_are_equal(built, lidc, tmp_path):
    vox2d.build_dataset(lidc, tmp_path, level=3, workers=1)
    assert [swappable_axes(vox2d.open_dataset(path)) for path in (built, tmp_path)] == [3, 2]
