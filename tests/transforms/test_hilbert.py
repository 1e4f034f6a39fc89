import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vox2d
from vox2d.transforms.curve import curve
from vox2d.transforms.hilbert import hilbert_layout


@given(st.integers(0, 6), st.integers(0, 10**6), st.sampled_from([(), (2,), (2, 1)]))
def test_round_trip(level, seed, leading):
    cube = np.random.default_rng(seed).integers(0, 2**16, leading + (2**level,) * 3, np.uint16)
    matrix = vox2d.hilbert_matrix(cube)
    assert matrix.size == cube.size and matrix.dtype == cube.dtype
    np.testing.assert_array_equal(vox2d.hilbert_volume(matrix), cube)


@pytest.mark.parametrize(
    ("dimensions", "level"), [(3, n) for n in range(1, 7)] + [(2, n) for n in range(1, 10)]
)
def test_the_curves_visit_every_point_in_unit_steps(dimensions, level):
    points = curve(dimensions, level)
    assert (np.abs(np.diff(points)).sum(axis=0) == 1).all()
    assert (np.bincount(np.ravel_multi_index(points, (2**level,) * dimensions)) == 1).all()


@given(st.sampled_from([(4, 8), (16, 64)]), st.tuples(*[st.integers(0, 63)] * 3))
def test_aligned_blocks_land_on_aligned_squares(sides, voxel):
    block, square = sides
    cube = np.zeros((64, 64, 64), bool)
    cube[tuple(slice(v - v % block, v - v % block + block) for v in voxel)] = True
    for along in np.nonzero(vox2d.hilbert_matrix(cube)):
        assert along.min() % square == 0 and along.max() == along.min() + square - 1


def test_an_odd_level_fills_the_first_half_of_the_next_square():
    layout = hilbert_layout(5)
    assert layout.shape == (128, 256)
    pixels = np.unravel_index(layout.pixel_of[tuple(curve(3, 5))], layout.shape)
    np.testing.assert_array_equal(pixels, curve(2, 8)[:, : 32**3])


@pytest.mark.parametrize("shape", [(64, 64, 63), (60, 60, 60), (8,)])
def test_other_shapes_are_refused(shape):
    for function in (vox2d.hilbert_matrix, vox2d.hilbert_volume):
        with pytest.raises(ValueError, match="got shape"):
            function(np.zeros(shape))
