"""A timm model behind the scaling and resizing that its images need. Both travel with the weights."""

from typing import Self

import torch
from torch import Tensor, nn

from vox2d.models.backbone import create_backbone
from vox2d.models.run import NetworkInput
from vox2d.models.small_maps import use_matrix_products
from vox2d.models.targets import Target
from vox2d.settings import Normalize, TrainSettings
from vox2d.transforms.rows import normalize_rows

# A matrix's rows and pixels must not blend.
_ENLARGING = {"matrix": "nearest-exact", "picture": "bilinear", "tiles": "bilinear", "cube": "trilinear"}


def prepare(images: Tensor, gains: Tensor, takes: NetworkInput, row_scaling: Normalize) -> Tensor:
    """The part of the scaling that depends on one sample alone. `gains` are (samples, channels)."""
    if takes.removes_gain:
        images = images / gains[:, :, None, None]
    return normalize_rows(images, row_scaling)


class Network(nn.Module):
    mean: Tensor
    deviation: Tensor
    limit: Tensor  # values are cut here, far beyond any that are usual
    output_scaling: Tensor  # an offset and a unit

    def __init__(
        self,
        settings: TrainSettings,
        takes: NetworkInput,
        target: Target,
        pretrained: bool,
        weights: str | None = None,
    ) -> None:
        super().__init__()
        self.takes, self.target = takes, target
        self._memory_format = torch.channels_last_3d if takes.form == "cube" else torch.channels_last
        channels, height, _ = takes.image.shape
        scales = (channels, height if takes.scales_rows else 1, 1)
        self.register_buffer("mean", torch.zeros(scales))
        self.register_buffer("deviation", torch.ones(scales))
        self.register_buffer("limit", torch.tensor(torch.inf))
        self.register_buffer("output_scaling", torch.tensor([0.0, 1.0]))
        self.body, self.fit = create_backbone(
            settings.model, takes, takes.fit, len(target.output_columns), pretrained, weights
        )

    def on(self, device: torch.device) -> Self:
        if device.type == "cpu":
            use_matrix_products(self.body)
        return self.to(device, memory_format=self._memory_format)  # type: ignore[call-overload]

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        absent_in_version_1 = {"limit": self.limit, "output_scaling": self.output_scaling}
        self.load_state_dict(absent_in_version_1 | weights)

    def forward(self, images: Tensor) -> Tensor:
        """One model sees each tile of an image, and its outputs are averaged. One tile alone will do."""
        images = images.clamp(-self.limit, self.limit)
        if self.takes.shrink > 1:
            images = nn.functional.avg_pool2d(images, self.takes.shrink)
        images = (images - self.mean) / self.deviation
        if self.takes.form == "tiles":
            images = torch.stack(images.split(images.shape[2], dim=3), dim=1)
        pieces = self._fitted(images.reshape(-1, *self.takes.piece))
        outputs = self.body(pieces.contiguous(memory_format=self._memory_format)).float()
        offset, unit = self.output_scaling
        return outputs.reshape(images.shape[0], -1, outputs.shape[1]).mean(dim=1) * unit + offset

    def _fitted(self, pieces: Tensor) -> Tensor:
        enlarged, padded = self.fit.enlarged, self.fit.padded
        if pieces.shape[2:] != enlarged:
            pieces = nn.functional.interpolate(pieces, enlarged, mode=_ENLARGING[self.takes.form])
        if enlarged != padded:
            margins = [(0, full - side) for side, full in zip(enlarged, padded, strict=True)]
            pieces = nn.functional.pad(pieces, [margin for pair in reversed(margins) for margin in pair])
        return pieces

    def loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        return self.target.loss(outputs, truth, self.output_scaling[1])
