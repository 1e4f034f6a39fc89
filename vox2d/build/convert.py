"""Convert one case into table rows and compressed images. The same code runs under every engine."""

from typing import Any, NamedTuple

import numpy as np

from vox2d.build.recipe import Recipe
from vox2d.dataset.codec import compress
from vox2d.dataset.table import FIRST_COLUMNS, make_key
from vox2d.errors import CaseError, Refused, some
from vox2d.sources.case import Case, Sample, Skipped
from vox2d.storage import sha256
from vox2d.transforms import Transform
from vox2d.transforms.cube import Cube
from vox2d.volume import Array, Volume


class Summary(NamedTuple):
    """All that the driver learns of a sample. Its images stay with the workers."""

    row: dict[str, Any]
    form: Any  # [is CT, channel names, {transform: [shape, type]}], which a dataset's samples share
    sizes: dict[str, int]  # compressed bytes by transform
    digest: str  # of its images


class Converted(NamedTuple):
    samples: list[Summary]
    skipped: list[Skipped]
    chunks: list[dict[str, bytes]]  # for each sample, by transform

    @property
    def failed(self) -> bool:
        return any(skip.status == "failed" for skip in self.skipped)


def convert(recipe: Recipe, case: Case) -> Converted:
    converted = Converted([], [], [])
    try:
        for sample in recipe.source.load(case):
            if isinstance(sample, Skipped):
                converted.skipped.append(sample)
                continue
            images = {transform.name: image_of(transform, sample.volume) for transform in recipe.transforms}
            chunks = {name: compress(image) for name, image in images.items()}
            kinds = {name: [list(image.shape), image.dtype.name] for name, image in images.items()}
            sizes = {name: len(chunk) for name, chunk in chunks.items()}
            digest = sha256(b"".join(chunks.values()))[:16]
            form = [sample.volume.ct, list(sample.channels), kinds]
            converted.samples.append(Summary(_row(recipe, case, sample), form, sizes, digest))
            converted.chunks.append(chunks)
    except Refused:
        raise
    except Exception as error:  # one case must never stop the others
        return Converted([], [failure(case, error)], [])
    if not converted.samples and not converted.skipped:
        converted.skipped.append(Skipped(case.name, "excluded", "the source found nothing in it"))
    return converted


def failure(case: Case, error: Exception) -> Skipped:
    folder = next((file.folder for file in case.files.values()), "")
    if isinstance(error, CaseError):
        return Skipped(case.name, "failed", error.reason, error.file or folder)
    if isinstance(error, MemoryError):
        return Skipped(
            case.name, "failed", "it does not fit in memory; use fewer workers or a larger machine", folder
        )
    # The message may hold a path, so it goes to the log only.
    reason = f"an unexpected {type(error).__name__}; see the log"
    return Skipped(case.name, "failed", reason, f"{folder}: {error}")


def image_of(transform: Transform, volume: Volume) -> Array:
    image = np.asarray(transform(volume))
    if image.ndim not in (2, 3) or image.dtype.kind not in "iuf":
        raise Refused(f"{transform.name} must give (C, H, W) numbers, not {image.shape} {image.dtype}")
    return image if image.ndim == 3 else image[None]


def _row(recipe: Recipe, case: Case, sample: Sample) -> dict[str, Any]:
    volume, settings = sample.volume, recipe.settings
    row: dict[str, Any] = {
        "key": make_key(case.name, sample.part),
        "case": case.name,
        "label": None if sample.label is None else str(sample.label),
        "mask_voxels": int(np.count_nonzero(volume.mask.inside)),
        "volume_mm3": round(volume.volume_mm3, 3),
        "diameter_mm": round(sample.columns.get("diameter_mm") or volume.diameter_mm, 3),
        **{f"spacing_{axis}_mm": float(mm) for axis, mm in zip("xyz", volume.grid.spacing, strict=True)},
        # What places the sample back in its scan.
        "scan_shape": list(volume.grid.shape),
        "affine": (volume.grid.affine[:3].round(6) + 0).ravel().tolist(),
        "box_start": [int(span.start) for span in volume.mask.box],
        "box_stop": [int(span.stop) for span in volume.mask.box],
    }
    if settings.transforms != ("2did",) or settings.identity_of == "cube":
        row["scale"] = Cube(volume, settings).scale
    own = {name: value for name, value in sample.columns.items() if name != "diameter_mm"}
    own |= case.columns
    if taken := own.keys() & {*row, *FIRST_COLUMNS}:
        raise Refused(f"vox2d has its own column named {some(sorted(taken))}. Rename yours")
    return row | own
