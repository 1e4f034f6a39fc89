"""One sample's images, drawn so that a person can read them."""

from dataclasses import dataclass, field

import numpy as np

from vox2d.dataset.record import ImageKind, Record
from vox2d.report.pictures import data_url, diverging, grey, three_planes, upright
from vox2d.settings import IdentitySettings
from vox2d.transforms.hilbert import hilbert_volume
from vox2d.transforms.identity import feature_names, normalize_rows
from vox2d.volume import Array

LARGEST_SIDE = 512


@dataclass(frozen=True)
class Picture:
    caption: str
    pixels: Array
    rows: list[str] = field(default_factory=list)  # labels, for a 2D-ID image

    @property
    def url(self) -> str:
        return data_url(self.pixels)


def row_names(settings: IdentitySettings, channels: list[str], image: ImageKind) -> list[tuple[str, str]]:
    """The sequence and the feature of each row of a 2D-ID image."""
    features = feature_names(settings)
    channels = channels or [f"channel {n + 1}" for n in range(image.shape[1] // len(features))]
    return [(channel, feature) for channel in channels for feature in features]


def pictures_of(record: Record, transform: str, image: Array) -> list[Picture]:
    if transform == "2did":
        colours = diverging(normalize_rows(image[0], "zscore"), 3)
        rows = [
            " ".join(names) for names in row_names(record.settings, record.channels, record.images["2did"])
        ]
        return [Picture("2D-ID, inferior to superior; each row's z-scores", colours, rows)]
    channel = max(0, len(record.channels) - 1)
    name = f" ({record.channels[channel]})" if channel else ""
    plane = grey(image[min(channel, len(image) - 1)])
    step = -(-max(plane.shape) // LARGEST_SIDE)
    shown = upright(plane) if transform == "slice" else plane[::step, ::step]
    pictures = [Picture(transform + name, shown)]
    if transform == "hilbert":
        planes = three_planes(np.asarray(hilbert_volume(plane)))
        pictures.append(Picture("the volume it unfolds to: axial, coronal, sagittal", planes))
    return pictures
