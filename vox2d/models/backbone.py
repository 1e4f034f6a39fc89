"""Create a timm model, and find the size at which it takes our images."""

import math
from functools import cache
from typing import Any

import timm
import torch
from safetensors.torch import load
from torch import nn

from vox2d.errors import Refused
from vox2d.models.inflate import inflate
from vox2d.models.run import Fit, NetworkInput
from vox2d.storage import read

WEIGHTS_FILE = "model.safetensors"
LEAST_SIDE = {"matrix": 32, "picture": 64, "tiles": 64, "cube": 32}  # smaller ones are enlarged
FINE_TUNED_BEST = "tv_in1k"  # torchvision's ResNets learn small pictures far better than timm's own


def check_model(name: str) -> Any:
    """timm's description of a model."""
    # A name with a source, such as hf-hub:, would let a stranger's run make us fetch or read something.
    try:
        known = ":" not in name and timm.is_model(name) and timm.get_pretrained_cfg(name)
    except RuntimeError:  # an unknown tag
        known = False
    if not known:
        like = timm.list_models(f"{name[:6]}*")[:6] or ["resnet50", "inception_v4"]
        raise Refused(f"timm has no model {name!r}. Try {', '.join(like)}")
    return known


def with_best_weights(name: str) -> str:
    """A model's name with the tag of its first weights, where the user left that open."""
    tagged = f"{name}.{FINE_TUNED_BEST}"
    return tagged if tagged in timm.list_pretrained() else name


def read_weights(folder: str) -> bytes:
    try:
        return read(f"{folder}/{WEIGHTS_FILE}")
    except FileNotFoundError, NotADirectoryError:
        raise Refused(
            f"{folder}/{WEIGHTS_FILE} does not exist. "
            "--weights takes a folder such as `hf download timm/NAME` makes, or its URL"
        ) from None


@cache
def find_fit(name: str, takes: NetworkInput) -> Fit:
    """The first size that the model takes. Many want multiples of their stride, and some a square."""
    problem = ""
    for fit in _fits(name, takes):
        try:
            with torch.no_grad(), torch.random.fork_rng([]):
                model = create_backbone(name, takes, fit, 2, pretrained=False)[0]
                if model.train()(torch.zeros(2, takes.piece[0], *fit.padded)).shape == (2, 2):
                    return fit
        except Exception as error:  # models raise anything on a size that they cannot take
            problem = problem or _first_line(error)
    if takes.form == "cube":
        raise Refused(f"{name} cannot be made into a 3D network. Choose a ResNet, such as --model resnet18")
    raise Refused(f"{name} cannot take images of {takes.image}. Choose another --model. It said: {problem}")


def create_backbone(
    name: str,
    takes: NetworkInput,
    fit: Fit | None,
    outputs: int,
    pretrained: bool,
    weights: str | None = None,
) -> tuple[nn.Module, Fit]:
    """Without a `fit`, the plainest is taken."""
    config, fit = check_model(name), fit or _fits(name, takes)[0]
    options: dict[str, Any] = {"in_chans": takes.piece[0], "num_classes": outputs}
    if config.fixed_input_size and fit.padded != tuple(config.input_size[1:]):
        options["img_size"] = fit.padded
    first_weights = read_weights(weights) if weights else None
    try:
        if first_weights:
            options["pretrained_cfg_overlay"] = {"state_dict": load(first_weights)}
        model = timm.create_model(name, pretrained, **options)
    except Exception as error:
        problem = f"cannot set up {name}: {_first_line(error)}"
        if pretrained:
            problem += ". Give a folder of weights with --weights, or use --no-pretrained"
        raise Refused(problem) from error
    return inflate(model) if takes.form == "cube" else model, fit


def _fits(name: str, takes: NetworkInput) -> list[Fit]:
    """Images are enlarged by a whole factor, so that no row of a matrix is lost or counts more."""
    config, sides = check_model(name), takes.piece[1:]
    usual = config.input_size[1]
    least = 75 if "ception" in name else max([LEAST_SIDE[takes.form], *(config.min_input_size or [0])[1:]])
    if config.fixed_input_size:
        least = usual
    enlarged = tuple(_multiple(least, side) for side in sides)
    fits = [
        Fit(enlarged=enlarged, padded=tuple(_multiple(side, stride) for side in enlarged))
        for stride in (1, 32, 64)
    ]
    square = _multiple(max(sides), usual)
    if takes.form != "cube":
        fits.append(Fit(enlarged=tuple(square // side * side for side in sides), padded=(square, square)))
    return list(dict.fromkeys(fits))


def _multiple(least: int, of: int) -> int:
    return of * math.ceil(least / of)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300] or type(error).__name__
