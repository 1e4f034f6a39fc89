"""One transform's images, read from the shards and checked against their rows."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from vox2d.dataset.codec import chunk_checksum, decompress
from vox2d.dataset.spool import Spool, spare_disk
from vox2d.errors import Damaged, some
from vox2d.grid import Array
from vox2d.storage import is_local, read_ranges

if TYPE_CHECKING:
    from vox2d.dataset.reader import Dataset

Rows = Sequence[int] | Array

REMEDY = "Run `vox2d verify` on it; building it again repairs it"


class Images:
    """Indexes like an (N, C, H, W) NumPy array, and reads only the rows asked for."""

    def __init__(self, dataset: Dataset, name: str) -> None:
        self.name, self.kind, self._dataset = name, dataset.record.images[name], dataset
        self._spans = _spans(dataset, name)
        self._checksums = _checksums(dataset, name)
        self._spool = Spool()

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.kind.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.kind.dtype)

    def __len__(self) -> int:
        return len(self._spans)

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self.take(range(len(self)), dtype)

    def __getitem__(self, index: Any) -> Array:
        index, *rest = index if isinstance(index, tuple) else (index,)
        if isinstance(index, int | np.integer):
            return self.take([int(index)])[0][tuple(rest)]
        return self.take(np.arange(len(self))[index])[:, *rest]

    def take(self, rows: Rows, dtype: Any = None) -> Array:
        batch = np.empty((len(rows), *self.kind.shape), dtype or self.dtype)
        for row, image, chunk in zip(rows, batch, self.chunks(rows), strict=True):
            try:
                image[...] = decompress(chunk, self.kind)
            except Damaged as error:
                raise Damaged(f"{error}: row {row}, in {self._spans[row][0]}. {REMEDY}") from None
        return batch

    def chunks(self, rows: Rows) -> list[bytes]:
        """Some images as they are stored."""
        return self._spool.chunks(rows) or self._fetch(rows)

    def spool(self, rows: Rows, most_bytes: float = math.inf) -> None:
        """Before several passes over these rows of a store: fetch them once, in its own order."""
        if is_local(self._dataset.folder.url):
            return
        ordered = sorted(set(map(int, rows)), key=self._spans.__getitem__)
        sizes = [self._spans[row][2] for row in ordered]
        if ordered and sum(sizes) <= min(most_bytes, spare_disk()):
            self._spool = Spool.of(ordered, sizes, self._fetch)

    def _fetch(self, rows: Rows) -> list[bytes]:
        while True:
            spans, known = self._spans, self._dataset
            try:
                return self._checked(rows, read_ranges([spans[row] for row in rows]))
            except FileNotFoundError as error:
                problem = Damaged(f"a shard is missing: {error}. {REMEDY}")
            except Damaged as error:
                problem = error
            if (newer := known.successor()) is not None:
                self._follow(newer)
            elif spans is self._spans:
                raise known.updated() if any(spans[row][0] not in self._urls() for row in rows) else problem

    def _checked(self, rows: Rows, chunks: list[bytes]) -> list[bytes]:
        for row, chunk in zip(rows, chunks, strict=True):
            if self._checksums and chunk_checksum(chunk) != self._checksums[row]:
                raise Damaged(f"an image is not its row's: row {row}, in {self._spans[row][0]}. {REMEDY}")
        return chunks

    def _urls(self) -> set[str]:
        return {self._dataset.folder / name for name in self._dataset.record.files}

    def _follow(self, newer: Dataset) -> None:
        """After an update, read the same images from wherever they now lie."""
        spans = self._spans
        if self._checksums and self.name in newer.record.images:
            moved = dict(zip(_checksums(newer, self.name), _spans(newer, self.name), strict=False))
            spans = [moved.get(checksum, span) for checksum, span in zip(self._checksums, spans, strict=True)]
        self._spans, self._dataset = spans, newer


def _spans(dataset: Dataset, name: str) -> list[tuple[str, int, int]]:
    shards, offsets, sizes = (
        dataset.table[c].to_pylist() for c in ("shard", f"{name}_offset", f"{name}_bytes")
    )
    urls = {shard: dataset.folder / shard for shard in set(shards) if shard in dataset.record.files}
    if unknown := set(shards) - urls.keys():
        raise Damaged(f"the table points to files that are not in the dataset: {some(unknown)}")
    return list(zip(map(urls.__getitem__, shards), offsets, sizes, strict=True))


def _checksums(dataset: Dataset, name: str) -> list[str]:
    """Version 1 has none. An update never rewrites its shards either, so they stay its own."""
    return dataset.table[f"{name}_checksum"].to_pylist() if dataset.record.format_version > 1 else []
