"""Open a dataset. Every read is checked, and nothing in it is unpickled, run or followed outside."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from vox2d.dataset.codec import decompress
from vox2d.dataset.record import SAMPLES, SKIPPED, SPLITS, ImageKind, Record
from vox2d.dataset.table import from_parquet
from vox2d.errors import Damaged, Refused, require, some
from vox2d.storage import Folder, Location, read_ranges
from vox2d.volume import Array

if TYPE_CHECKING:
    import pyarrow as pa
    from torch.utils.data import DataLoader

Rows = Sequence[int] | Array

_REMEDY = "Run `vox2d verify` on it; building it again repairs it"


def open_dataset(path: Location) -> "Dataset":
    """Open a finished dataset on a disk or at an fsspec URL."""
    folder = Folder.at(path)
    dataset = Dataset(folder, Record.read(folder))
    found = folder.files("shards") | folder.files("images.zarr")
    expected = {name: stored.bytes for name, stored in dataset.record.files.items() if "/" in name}
    if wrong := [name for name, size in expected.items() if name not in found or found[name].size != size]:
        raise Damaged(f"{folder.url} has missing or short files: {some(wrong)}. {_REMEDY}")
    return dataset


@dataclass(frozen=True, repr=False)
class Dataset:
    folder: Folder
    record: Record

    def __len__(self) -> int:
        return self.record.counts.samples

    def __repr__(self) -> str:
        return f"<Dataset of {len(self):,} samples, with {', '.join(self.record.images)} images>"

    def read(self, name: str) -> bytes:
        if name not in self.record.files:
            raise Damaged(f"dataset.json in {self.folder.url} does not list {name}")
        return self.folder.read(name, self.record.files[name].sha256)

    @cached_property
    def table(self) -> "pa.Table":
        """samples.parquet."""
        return from_parquet(self.read(SAMPLES))

    @cached_property
    def skipped(self) -> "pa.Table":
        return from_parquet(self.read(SKIPPED))

    @property
    def classes(self) -> list[str]:
        return self.record.classes

    def column(self, name: str) -> Array:
        return np.array(self.table[name].to_pylist(), object if self.table[name].type == "string" else None)

    @cached_property
    def labels(self) -> Array:
        """Each sample's index in `classes`, or -1."""
        numbers = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers.get(label, -1) for label in self.column("label")])

    def images(self, transform: str | None = None) -> "Images":
        """One transform's (N, C, H, W) array; by default the first. Row i is row i of `table`."""
        transform = transform or next(iter(self.record.images))
        if transform not in self.record.images:
            raise Refused(f"the dataset has no {transform!r} images. Choose from {some(self.record.images)}")
        shards = self.column("shard")
        urls = {name: self.folder / name for name in set(shards) if name in self.record.files}
        if unknown := set(shards) - urls.keys():
            raise Damaged(f"{SAMPLES} points to files that are not in the dataset: {some(unknown)}")
        places = self.column(f"{transform}_offset"), self.column(f"{transform}_bytes")
        return Images(transform, self.record.images[transform], [urls[name] for name in shards], *places)

    def loader(
        self, split: str = "train", transform: str | None = None, batch_size: int = 32, **options: Any
    ) -> "DataLoader[Any]":
        """A torch DataLoader of (float32 images, class numbers). `options` go to DataLoader."""
        require("torch", "train", "A loader")
        from torch.utils.data import DataLoader

        if not len(rows := np.flatnonzero(self.column("split") == split)):
            raise Refused(f"the dataset has no {split!r} samples. Its splits are {some(self.splits)}")
        batches: Any = _Batches(self.images(transform), self.labels, rows)
        defaults: dict[str, Any] = {"shuffle": split == "train", "collate_fn": _as_tensors}
        return DataLoader(batches, batch_size, **defaults | options)

    @property
    def splits(self) -> list[str]:
        return [split for split in SPLITS if split in self.record.counts.by_split]


@dataclass(frozen=True, repr=False)
class Images:
    """Indexes like a NumPy array, and reads from the shards only the rows asked for."""

    name: str
    kind: ImageKind
    _urls: list[str]
    _offsets: Array
    _sizes: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.kind.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.kind.dtype)

    def __len__(self) -> int:
        return len(self._urls)

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self.take(range(len(self)), dtype)

    def __getitem__(self, index: Any) -> Array:
        index, *rest = index if isinstance(index, tuple) else (index,)
        if isinstance(index, int | np.integer):
            return self.take([int(index)])[0][tuple(rest)]
        return self.take(np.arange(len(self))[index])[:, *rest]

    def chunks(self, rows: Rows) -> list[bytes]:
        """Some images as they are stored."""
        try:
            return read_ranges([(self._urls[r], int(self._offsets[r]), int(self._sizes[r])) for r in rows])
        except FileNotFoundError as error:
            raise Damaged(f"a shard is missing: {error}. {_REMEDY}") from None

    def take(self, rows: Rows, dtype: Any = None) -> Array:
        batch = np.empty((len(rows), *self.kind.shape), dtype or self.dtype)
        for row, image, chunk in zip(rows, batch, self.chunks(rows), strict=True):
            try:
                image[...] = decompress(chunk, self.kind)
            except Damaged as error:
                raise Damaged(f"{error}: row {row}, in {self._urls[row]}. {_REMEDY}") from None
        return batch


@dataclass(frozen=True)
class _Batches:
    images: Images
    labels: Array
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitems__(self, indices: list[int]) -> tuple[Array, Array]:
        return self.images.take(self.rows[indices], np.float32), self.labels[self.rows[indices]]


def _as_tensors(batch: tuple[Array, Array]) -> Any:
    from torch.utils.data import default_convert

    return default_convert(batch)
