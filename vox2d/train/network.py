"""A timm model behind the input scaling and resizing that its images need. Both travel with the weights."""

import math
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from vox2d.dataset.record import ImageKind
from vox2d.errors import Refused
from vox2d.settings import TrainSettings
from vox2d.transforms.identity import normalize_rows

WEIGHTS_FILE = "model.safetensors"


class Network(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        settings: TrainSettings,
        image: ImageKind,
        classes: int,
        pretrained: bool,
        weights: str | None = None,
    ) -> None:
        super().__init__()
        config = check_model(settings.model)
        channels, height, width = image.shape
        # 2D-ID rows are different quantities, so each has its own scale. Other images have one per channel.
        scales = (channels, height if settings.transform == "2did" else 1, 1)
        self.register_buffer("mean", torch.zeros(scales))
        self.register_buffer("deviation", torch.ones(scales))
        self.row_scaling = settings.normalize
        options: dict[str, Any] = (
            {"pretrained_cfg_overlay": {"file": f"{weights}/{WEIGHTS_FILE}"}} if weights else {}
        )
        least = 75 if "ception" in settings.model else max([32, *(config.min_input_size or [0])[1:]])
        if config.fixed_input_size:
            least = config.input_size[1]
        # Whole copies of each pixel: no row is blended with another or lost.
        self.size = tuple(length * math.ceil(least / length) for length in (height, width))
        if config.fixed_input_size:
            options["img_size"] = self.size
        try:
            self.body = timm.create_model(
                settings.model, pretrained, in_chans=channels, num_classes=classes, **options
            )
        except Exception as error:
            remedy = ". Give a folder of weights with --weights, or use --no-pretrained" * pretrained
            raise Refused(
                f"cannot set up {settings.model}: {str(error).splitlines()[0][:300]}{remedy}"
            ) from error

    def prepare(self, images: Tensor) -> Tensor:
        """The part of the scaling that depends on one sample alone. Done once, on the CPU."""
        if self.row_scaling == "none":
            return images
        return torch.from_numpy(normalize_rows(images.numpy(), self.row_scaling))

    def forward(self, images: Tensor) -> Tensor:
        images = (images - self.mean) / self.deviation
        if images.shape[2:] != self.size:
            images = nn.functional.interpolate(images, self.size, mode="nearest-exact")
        return self.body(images.contiguous(memory_format=torch.channels_last))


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


def read_weights(folder: str) -> bytes:
    if not (file := Path(folder, WEIGHTS_FILE)).is_file():
        raise Refused(
            f"{file} does not exist. --weights takes a folder such as `hf download timm/NAME` makes"
        )
    return file.read_bytes()
