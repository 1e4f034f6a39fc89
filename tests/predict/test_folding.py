import pytest
import timm
import torch
from torch import nn

from vox2d.models.folding import fold_batch_norms


def batch_norms(model):
    return [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]


@pytest.mark.parametrize(("name", "left"), [("resnet18", 0), ("test_resnet", 1), ("test_efficientnet", None)])
def test_folding_keeps_the_outputs(name, left):
    """`left` is how many batch norms remain; None for all."""
    torch.manual_seed(0)
    model, images = timm.create_model(name, num_classes=3), torch.randn(4, 3, 64, 64)
    before = len(batch_norms(model))
    with torch.no_grad():
        for layer in batch_norms(model):
            layer.weight.uniform_(0.5, 1.5)
            layer.bias.normal_()
        model(images)  # moves the running statistics
        expected = model.eval()(images)
        fold_batch_norms(model)
        torch.testing.assert_close(model(images), expected, rtol=1e-4, atol=1e-5)
    assert len(batch_norms(model)) == (before if left is None else left)
