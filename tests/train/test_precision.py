import pytest
import torch
from torch import nn

from vox2d.train.precision import mixed_precision


def weight_gradient(layer, maps):
    return torch.autograd.grad(layer(maps).double().square().sum(), layer.weight)[0].double()


@pytest.mark.parametrize(
    ("sides", "kernel", "stride", "groups"),
    [
        ((2, 2, 2), 3, 1, 1),
        ((2, 4, 4), 3, 1, 1),
        ((1, 1, 1), 3, 2, 1),
        ((4, 4, 4), 7, 1, 1),
        ((3, 3, 3), 3, 1, 1),
        ((20, 1), 3, 2, 1),
        ((1, 1), 5, 2, 64),
    ],
)
def test_gradients_on_narrow_maps_are_right_in_bfloat16(sides, kernel, stride, groups):
    torch.manual_seed(0)
    kind, layout = (
        (nn.Conv3d, torch.channels_last_3d) if len(sides) == 3 else (nn.Conv2d, torch.channels_last)
    )
    layer = kind(64, 64, kernel, stride, kernel // 2, groups=groups).to(memory_format=layout)
    maps = torch.randn(4, 64, *sides).contiguous(memory_format=layout)
    with mixed_precision(torch.device("cpu"), torch.bfloat16):
        found = [weight_gradient(layer, maps) for _ in range(3)]  # later ones meet used memory
    exact = weight_gradient(layer.double(), maps.double())
    torch.testing.assert_close(found, [exact] * 3, rtol=0, atol=0.02 * exact.abs().max().item())
