"""Fold a trained ResNet's batch norms into its convolutions, which saves a pass over every feature map."""

from collections.abc import Iterator

from timm.models.resnet import BasicBlock, Bottleneck, ResNet
from torch import nn
from torch.nn.utils import fuse_conv_bn_weights


def fold_batch_norms(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for before, name in _neighbours(parent):
            conv, norm = getattr(parent, before, None), getattr(parent, name, None)
            # timm's subclasses of these do more, such as an activation.
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                mean, variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, mean, variance, norm.eps, norm.weight, norm.bias
                )
                setattr(parent, name, nn.Identity())


def _neighbours(parent: nn.Module) -> Iterator[tuple[str, str]]:
    """The names of two layers, of which only the second takes the first's output."""
    if type(parent) in (ResNet, BasicBlock, Bottleneck):
        yield from ((f"conv{number}", f"bn{number}") for number in (1, 2, 3))
    elif type(parent) is nn.Sequential:
        yield from ((str(number - 1), str(number)) for number in range(1, len(parent)))
