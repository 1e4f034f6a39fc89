"""One sample's images, drawn so that a person can read them."""

from dataclasses import dataclass, field

import numpy as np

from vox2d.dataset.record import Record
from vox2d.report.pictures import data_url, diverging, grey, three_planes, upright
from vox2d.transforms.hilbert import hilbert_volume
from vox2d.transforms.identity import feature_names, normalize_rows
from vox2d.volume import Array

LARGEST_SIDE = 512


@dataclass(frozen=True)
class Picture:
    caption: str
    url: str
    rows: list[str] = field(default_factory=list)  # labels, for a 2D-ID image


def row_names(record: Record) -> list[str]:
    features = feature_names(record.settings)
    count = record.images["2did"].shape[1] // len(features)
    channels = record.channels or [f"channel {n + 1}" for n in range(count)]
    return [f"{channel} {feature}" for channel in channels for feature in features]


def pictures_of(record: Record, transform: str, image: Array) -> list[Picture]:
    if transform == "2did":
        colours = diverging(normalize_rows(image[0], "zscore"), 3)
        return [Picture("2D-ID, inferior to superior; each row's z-scores", data_url(colours), row_names(record))]
    channel = max(0, len(record.channels) - 1)
    name = f" ({record.channels[channel]})" if channel else ""
    plane = grey(image[min(channel, len(image) - 1)])
    step = -(-max(plane.shape) // LARGEST_SIDE)
    shown = upright(plane) if transform == "slice" else plane[::step, ::step]
    pictures = [Picture(transform + name, data_url(shown))]
    if transform == "hilbert":
        planes = three_planes(np.asarray(hilbert_volume(plane)))
        pictures.append(Picture("the volume it unfolds to: axial, coronal, sagittal", data_url(planes)))
    return pictures
