"""Open a dataset. Every read is checked, and nothing in it is unpickled, run or followed outside."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from vox2d.dataset.images import REMEDY, Images
from vox2d.dataset.names import SHARDS
from vox2d.dataset.record import SPLITS, DatasetRecord
from vox2d.dataset.table import as_written, from_parquet
from vox2d.errors import Damaged, DatasetUpdated, Refused, require, some
from vox2d.features import FEATURES, PER_CHANNEL, SHAPE, spacings_in, subregions_in
from vox2d.grid import Array
from vox2d.settings import FOLDS
from vox2d.sources import source_kind
from vox2d.storage import File, Folder, Location, is_web, sha256

if TYPE_CHECKING:
    import pyarrow as pa
    from torch.utils.data import DataLoader


def open_dataset(path: Location) -> Dataset:
    """Open a finished dataset. It keeps its rows even if the folder is updated afterwards.

    Args:
        path: A folder, or a URL such as s3:// or https://.

    Example:
        >>> dataset = open_dataset("datasets/mine")
        >>> image, label = dataset.images("hilbert")[0], dataset.table["label"][0]
    """
    folder = Folder.at(path)
    while True:
        dataset = Dataset(folder, DatasetRecord.read(folder))
        with suppress(DatasetUpdated):  # just now, so open the new one
            dataset.check_shards()
            dataset.table_bytes  # noqa: B018  # fetched now, since an update removes the file
            return dataset


@dataclass(frozen=True, repr=False)
class Dataset:
    """A dataset as it was when `open_dataset` opened it."""

    folder: Folder
    record: DatasetRecord

    def __len__(self) -> int:
        return self.record.counts.samples

    def __getitem__(self, index: Any) -> tuple[Array, Any]:
        """The first transform's float32 image and the class number: of a row, a key, or several rows."""
        if isinstance(index, str):
            index = self._row_of[index]
        return self._first_images[index].astype(np.float32), self.labels[index]

    @cached_property
    def _first_images(self) -> Images:
        return self.images()

    @cached_property
    def _row_of(self) -> dict[str, int]:
        keys = self.table["key"].to_pylist()
        return {name: row for spell in (as_written, str) for row, name in enumerate(map(spell, keys))}

    def __repr__(self) -> str:
        return f"<Dataset of {len(self):,} samples, with {', '.join(self.record.images)} images>"

    @cached_property
    def table(self) -> pa.Table:
        """A row for each sample, as in samples.parquet."""
        return from_parquet(self.table_bytes)

    @cached_property
    def table_bytes(self) -> bytes:
        return self.read(self.record.index_file("samples"))

    @cached_property
    def skipped(self) -> pa.Table:
        """What was left out or failed, as in skipped.parquet."""
        return from_parquet(self.read(self.record.index_file("skipped")))

    @property
    def classes(self) -> list[str]:
        """By number. A class keeps its number even when its last sample is removed."""
        return self.record.classes

    @property
    def splits(self) -> list[str]:
        return [split for split in SPLITS if split in self.record.counts.by_split]

    @cached_property
    def labels(self) -> Array:
        """Each sample's index in `classes`, or -1."""
        numbers = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers.get(label, -1) for label in self.column("label")])

    @cached_property
    def region_kinds(self) -> list[str]:
        """Which of "mask", "point" and "scan" its samples are about. Version 1 has only masks."""
        return sorted(set(self.column("region_kind"))) if self.record.format_version > 1 else ["mask"]

    @property
    def channel_count(self) -> int | None:
        """Of the scans, if they all have as many. Version 1 does not tell."""
        if self.record.format_version == 1:
            return None
        lengths = set(self.table[FEATURES].combine_chunks().value_lengths().to_pylist())
        return (lengths.pop() - len(SHAPE)) // len(PER_CHANNEL) if len(lengths) == 1 else None

    @property
    def subregions(self) -> list[str]:
        """Those that its masks have."""
        return subregions_in(self.table.column_names)

    @property
    def unsized_shape(self) -> tuple[int, ...] | None:
        """The shape of its scans, if they have no voxel size."""
        if source_kind(self.record.settings["source"]).has_voxel_size:
            return None
        return tuple(self.table["scan_shape"][0].as_py())

    @property
    def spacings(self) -> Array:
        """Each scan's voxel size in mm, as (N, 3)."""
        return spacings_in(self.column)

    def column(self, name: str) -> Array:
        """One column of `table` as a NumPy array."""
        return np.array(self.table[name].to_pylist(), object if self.table[name].type == "string" else None)

    def images(self, transform: str | None = None) -> Images:
        """One transform's (N, C, H, W) array. Row i is row i of `table`.

        Args:
            transform: Its name. By default the dataset's first.

        Example:
            >>> open_dataset("datasets/mine").images("slice")[:4].shape
            (4, 1, 16, 16)
        """
        return Images(self, self.transform_name(transform))

    def loader(
        self,
        split: str | None = None,
        transform: str | None = None,
        batch_size: int = 32,
        *,
        folds: Iterable[int] | None = None,
        augment: bool = False,
        **options: Any,
    ) -> "DataLoader[Any]":  # noqa: UP037
        """A torch DataLoader of (float32 images, class numbers), as stored and not scaled.

        Args:
            split: "train" (the default), "val", "test" or "unlabelled".
            transform: The images' name. By default the dataset's first.
            batch_size: Samples a batch.
            folds: In place of a split, the labelled samples of these folds.
            augment: Mirror and turn the scan behind each image at random.
            options: They go to DataLoader, such as `num_workers`. By default `shuffle` is on for the
                training split and with `augment`.

        Example:
            >>> loader = open_dataset("datasets/mine").loader(folds=range(8), augment=True, batch_size=8)
            >>> images, labels = next(iter(loader))
        """
        require("torch", "train", "A loader")
        from vox2d.dataset.loader import make_loader

        if folds is None:
            split = split or "train"
            if not (chosen := self.column("split") == split).any():
                raise Refused(f"the dataset has no {split!r} samples. Its splits are {some(self.splits)}")
        elif split:
            raise Refused("give a split or folds, not both")
        else:
            chosen = np.isin(self.column("fold"), folds := list(folds)) & (self.labels >= 0)
            if not chosen.any() or not set(folds) <= set(range(FOLDS)):
                raise Refused(f"expected folds from 0 to {FOLDS - 1} with labelled samples, not {folds}")
        options = {"batch_size": batch_size, "shuffle": augment or split == "train"} | options
        return make_loader(self, self.transform_name(transform), np.flatnonzero(chosen), augment, options)

    def transform_name(self, name: str | None) -> str:
        if name and name not in self.record.images:
            raise Refused(f"the dataset has no {name!r} images. Choose from {some(self.record.images)}")
        return name or next(iter(self.record.images))

    def read(self, name: str) -> bytes:
        if name not in self.record.files:
            raise Damaged(f"dataset.json in {self.folder.url} does not list {name}")
        try:
            return self.folder.read(name, self.record.files[name].sha256)
        except Damaged as error:
            raise self._updated_or_damaged(str(error)) from None

    def damage(self, name: str) -> str:
        """What is wrong with one file, or an empty string."""
        expected = self.record.files[name]
        try:
            data = self.folder.read(name)
        except Damaged as error:
            return str(error)
        if len(data) != expected.bytes:
            return f"it has {len(data):,} bytes instead of {expected.bytes:,}"
        return "" if sha256(data) == expected.sha256 else "it does not match its checksum"

    def check_shards(self) -> None:
        if wrong := self.short_shards():
            raise self._updated_or_damaged(f"{self.folder.url} has missing or short files: {some(wrong)}")

    def _updated_or_damaged(self, problem: str) -> Damaged:
        return Damaged(f"{problem}. {REMEDY}") if self.successor() is None else self.updated()

    def short_shards(self, listed: Mapping[str, File] | None = None) -> list[str]:
        """Those that a listing shows to be missing or of the wrong size. A web server gives no listing."""
        if is_web(self.folder.url):
            return []
        sizes = {name: file.size for name, file in (listed or self.folder.files(SHARDS)).items()}
        files = self.record.files.items()
        return [name for name, file in files if name.startswith(SHARDS) and sizes.get(name) != file.bytes]

    def successor(self) -> Dataset | None:
        """What the folder holds now, if it has been updated since this was opened."""
        try:
            record = DatasetRecord.read(self.folder)
        except Damaged, Refused:
            return None
        return None if record.checksum == self.record.checksum else Dataset(self.folder, record)

    def updated(self) -> DatasetUpdated:
        return DatasetUpdated(
            f"the dataset in {self.folder.url} was updated after it was opened. Open it again"
        )
