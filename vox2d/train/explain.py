"""What a prediction rests on: integrated gradients on the 2D image, carried back to the scan."""

from collections.abc import Sequence

import deflate
import nibabel
import numpy as np
import torch
from captum.attr import IntegratedGradients
from scipy.ndimage import gaussian_filter
from torch import Tensor

from vox2d.report.gallery import row_names
from vox2d.report.pictures import png, scan_plane, strength
from vox2d.report.spreadsheet import to_csv
from vox2d.storage import Folder
from vox2d.train.network import Network
from vox2d.train.run import RunRecord
from vox2d.transforms import LAYOUTS
from vox2d.transforms.cube import Cube
from vox2d.transforms.slice import largest_plane
from vox2d.volume import Array, Volume

STEPS = 16
SMOOTHING_CELLS = 0.7  # single voxels' gradients are noisy


def attribution(networks: Sequence[Network], image: Tensor, answer: int) -> Array:
    """How much each pixel's departure from the training mean speaks for or against `answer`."""
    total = torch.zeros_like(image)
    for network in networks:

        def margin(images: Tensor, network: Network = network) -> Tensor:
            logits = network(images)
            return logits[:, answer] - logits.mean(dim=1)

        start = network.mean.expand_as(image)
        total += IntegratedGradients(margin).attribute(image, start, n_steps=STEPS, internal_batch_size=4)
    return total[0].detach().abs().sum(dim=0).cpu().numpy()


def write_explanation(folder: Folder, key: str, record: RunRecord, volume: Volume, importance: Array) -> None:
    if record.settings.transform == "2did":
        folder.write(f"{key}.csv", _importance_table(record, volume, importance))
        folder.write(f"{key}.png", png(strength(importance).repeat(8, axis=0).repeat(4, axis=1)))
        return
    heat = heat_map(importance, str(record.settings.transform), Cube(volume, record.dataset_settings))
    image = nibabel.Nifti1Image(volume.grid.to_file(heat), volume.grid.file_affine)
    image.header.set_xyzt_units("mm")
    folder.write(f"{key}.nii.gz", bytes(deflate.gzip_compress(image.to_bytes(), 1)))
    hottest = int(heat.max(axis=(0, 1)).argmax())
    folder.write(
        f"{key}.png", png(np.hstack([scan_plane(volume, hottest), scan_plane(volume, hottest, heat)]))
    )


def heat_map(importance: Array, transform: str, cube: Cube) -> Array:
    """An image's values on the scan's own RAS+ grid, scaled to a peak of 1."""
    block = gaussian_filter(LAYOUTS[transform](cube.settings.level).unflatten(importance), SMOOTHING_CELLS)
    heat = cube.to_scan(block, largest_plane(cube) if transform == "slice" else cube.whole)
    heat /= heat.max() or 1
    return heat


def _importance_table(record: RunRecord, volume: Volume, importance: Array) -> bytes:
    """Shares of the whole by feature, by sequence and by slice, counted from the most inferior."""
    shares = importance / (importance.sum() or 1)
    names = row_names(record.dataset_settings, record.channels, record.image)
    totals: dict[tuple[str, str], float] = {}
    for (sequence, feature), share in zip(names, shares.sum(axis=1), strict=True):
        for entry in (("feature", feature), ("sequence", sequence)):
            totals[entry] = totals.get(entry, 0) + share
    slices = np.arange(volume.grid.shape[2])
    if record.dataset_settings.identity_of == "cube":
        slices = Cube(volume, record.dataset_settings).scan_slices()
    for position, share in zip(
        np.linspace(0, len(slices) - 1, shares.shape[1]), shares.sum(axis=0), strict=True
    ):
        entry = ("slice", str(slices[round(position)]))
        totals[entry] = totals.get(entry, 0) + share
    rows = [{"by": by, "name": name, "importance": f"{share:.5f}"} for (by, name), share in totals.items()]
    return to_csv(sorted(rows, key=lambda row: str(row["by"])))
