"""A MedMNIST-style .npz: for each split, an array of scans and one of labels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import deflate
import numpy as np
from xxhash import xxh3_64_hexdigest

from vox2d.errors import CaseError, Refused, some
from vox2d.formats.npz import Npz
from vox2d.formats.scan import Scan
from vox2d.formats.scans import masked_volume
from vox2d.formats.tables import is_blank
from vox2d.sources.base import Credit, Source, TrainedOn, WholeScanOptions
from vox2d.sources.case import Case, Sample
from vox2d.sources.modality import ModalityOptions, checked_modalities, modality_named
from vox2d.sources.raw import Raw
from vox2d.volume import Array, Grid

_PREFIXES = {"train_": "train", "val_": "val", "test_": "test", "": None}
HIGHEST_LEVEL = 6  # a larger scan is shrunk to this, unless the user asks for more
NARROWEST = 5  # an axis that is shorter holds colours or channels


class ArraysOptions(WholeScanOptions, ModalityOptions):
    pass


class Packed(NamedTuple):
    """One scan. It travels with its case, so that no worker has to inflate the whole file."""

    data: bytes
    shape: tuple[int, ...]
    dtype: str

    @classmethod
    def of(cls, voxels: Array) -> Packed:
        return cls(bytes(deflate.deflate_compress(voxels.tobytes(), 1)), voxels.shape, voxels.dtype.str)

    def voxels(self) -> Array:
        data = deflate.deflate_decompress(self.data, int(np.prod(self.shape)) * np.dtype(self.dtype).itemsize)
        return np.frombuffer(data, self.dtype).reshape(self.shape)


class Arrays(Source):
    name = "arrays"
    credit = Credit(
        terms="The scans and labels come from an .npz file, and its terms apply here too. If it is one of "
        "MedMNIST's, cite the paper below and that set's own source, which medmnist.com gives with its "
        "licence.",
        citations=(
            "For MedMNIST's files: Yang et al., MedMNIST v2 - A large-scale lightweight benchmark for 2D and "
            "3D biomedical image classification, 2023",
        ),
    )
    has_voxel_size = False
    Options = ArraysOptions
    defaults: ClassVar = {"transforms": ("projections",)}
    options: ArraysOptions

    @staticmethod
    def recognises(raw: Raw) -> bool:
        return raw.url.lower().endswith(".npz")

    @classmethod
    def defaults_for(cls, raw: Raw) -> dict[str, Any]:
        """A cube that holds the scans. Binary shapes are their own masks, and other scans have none."""
        file = Npz(raw.url)
        scans = _scans(file, min(_prefixes(file), key=lambda prefix: file.sizes[f"{prefix}images"]))
        defaults = {**cls.defaults, "level": min(HIGHEST_LEVEL, (max(scans.shape[1:]) - 1).bit_length())}
        if all(map(_is_shape, scans)):
            return defaults
        # Bytes have been scaled already, so there is no gain to divide out.
        return defaults | {"whole_scan": True, "modality": "scaled" if scans.dtype == np.uint8 else None}

    @staticmethod
    def options_for_prediction(trained_on: TrainedOn) -> dict[str, Any]:
        built = ArraysOptions.taken_from(trained_on.settings)
        return {"whole_scan": built.whole_scan, "modality": trained_on.modality or built.modality}

    def cases(self, raw: Raw) -> Iterator[Case]:
        file, stem = Npz(raw.url), raw.url.rpartition("/")[2].rpartition(".")[0]
        raw.notes.append("An .npz file names no patients, so each scan counts as one")
        if not self.options.whole_scan:
            raw.notes.append("The scans are binary shapes, so each is its own mask")
        used = {f"{prefix}{kind}" for prefix in _prefixes(file) for kind in ("images", "labels")}
        if unused := sorted(file.sizes.keys() - used):
            raw.notes.append(f"Only images and labels are read. These arrays are ignored: {some(unused)}")
        for prefix in _prefixes(file):
            scans = _scans(file, prefix)
            for index, (scan, label) in enumerate(zip(scans, _labels(file, prefix, len(scans)), strict=True)):
                # A place in an array is no identity: it changes when a scan is added before it.
                name, patient = f"{stem}_{prefix}{index:05}", xxh3_64_hexdigest(scan.tobytes())
                yield Case(name, patient, {}, label, _PREFIXES[prefix], details=Packed.of(scan))

    def load(self, case: Case) -> Iterator[Sample]:
        voxels = Packed(*case.details).voxels()
        if not (self.options.whole_scan or _is_shape(voxels)):
            raise CaseError("a scan is no binary shape and has no mask; it suits only --whole-scan")
        if voxels.dtype == bool:
            voxels = voxels.view(np.uint8)
        scan = Scan([voxels], Grid(voxels.shape, np.eye(4)))
        labels = None if self.options.whole_scan else Scan([voxels != 0], scan.grid)
        [modality] = checked_modalities(
            {"image": modality_named(self.options.modality)}, {"image": scan}
        ).values()
        volume = masked_volume({"image": scan}, labels, modality=modality)
        yield Sample(replace(volume, has_voxel_size=False), channels=["image"], scan=scan)


def _prefixes(file: Npz) -> list[str]:
    found = [prefix for prefix in _PREFIXES if f"{prefix}images" in file.sizes]
    known = {f"{prefix}{kind}" for prefix in found for kind in ("images", "labels")}
    strays = [name for name in file.sizes if name not in known and name.endswith(("images", "labels"))]
    if not found or strays or ("" in found and len(found) > 1):
        raise Refused(
            f"{file.url} holds {some(file.sizes, 8) or 'nothing'}. It needs train_images and train_labels, "
            "with the same for val and test; or, to be dealt into folds, just images and labels"
        )
    return found


def _scans(file: Npz, prefix: str) -> Array:
    scans = file[name := f"{prefix}images"]
    if scans.ndim == 5 and 1 in (scans.shape[1], scans.shape[4]):
        scans = scans.squeeze(1 if scans.shape[1] == 1 else 4)
    if scans.ndim != 4 or min(scans.shape[1:]) < NARROWEST or scans.dtype.kind not in "biuf":
        raise Refused(
            f"{name} in {file.url} must hold 3D scans of one channel, as (scans, x, y, z) numbers. "
            f"It is {scans.shape} {scans.dtype}"
        )
    if not len(scans):
        raise Refused(f"{name} in {file.url} is empty. Leave it out of the file")
    return scans


def _labels(file: Npz, prefix: str, count: int) -> list[str | None]:
    if (name := f"{prefix}labels") not in file.sizes:
        return [None] * count
    labels = file[name]
    if labels.shape not in ((count,), (count, 1)):
        raise Refused(
            f"{name} in {file.url} must hold one label for each of {count:,} scans, not one-hot rows. "
            f"It is {labels.shape}"
        )
    return [None if is_blank(label) else label for label in labels.ravel().astype(str).tolist()]


def _is_shape(voxels: Array) -> bool:
    """Whether it holds only zero and one positive value."""
    return bool(np.count_nonzero(voxels) == np.count_nonzero(voxels == voxels.max()) or not voxels.any())
