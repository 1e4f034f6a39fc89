"""WebDataset shards: tar files with the same bytes on every machine."""

import io
import json
import tarfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from vox2d.dataset.codec import npy_prefix
from vox2d.dataset.record import ImageKind

SHARD_BYTES, SHARD_SAMPLES = 64 << 20, 1000

_IN_JSON = ("key", "case", "patient", "label", "split", "fold", "mask_voxels", "volume_mm3", "diameter_mm")

Row = dict[str, Any]


def deal_shards(rows: Sequence[Row], sizes: Sequence[int]) -> dict[str, list[int]]:
    """The rows of each shard. A shard holds one split and one fold."""
    shards, groups = defaultdict(list), defaultdict(list)
    for index, row in enumerate(rows):
        groups[row["split"], row["fold"]].append(index)
    for (split, fold), indices in sorted(groups.items()):
        number = filled = count = 0
        for index in indices:
            if count and (count == SHARD_SAMPLES or filled + sizes[index] > SHARD_BYTES):
                number, filled, count = number + 1, 0, 0
            filled, count = filled + sizes[index], count + 1
            shards[f"shards/{split}-{fold:02}-{number:04}.tar"].append(index)
    return shards


def label_members(row: Row, classes: Sequence[str]) -> dict[str, bytes]:
    """A sample's members other than its images, by ending."""
    number = -1 if row["label"] is None else classes.index(row["label"])
    return {"cls": str(number).encode(), "json": json.dumps({name: row[name] for name in _IN_JSON}).encode()}


def pack_shard(
    samples: Iterable[tuple[Row, Mapping[str, bytes]]],
    images: Mapping[str, ImageKind],
    classes: Sequence[str],
) -> tuple[bytes, list[Row]]:
    """The tar of some (row, chunks) and, for each row, the columns that locate its chunks in it."""
    buffer, places = io.BytesIO(), []
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as tar:

        def add(name: str, data: bytes) -> int:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
            return tar.offset - -len(data) % tarfile.BLOCKSIZE  # where the data ends, before its padding

        for row, chunks in samples:
            place: Row = {}
            for name, kind in images.items():
                end = add(f"{row['key']}.{name}.npy.gz", npy_prefix(kind) + chunks[name])
                place |= {f"{name}_offset": end - len(chunks[name]), f"{name}_bytes": len(chunks[name])}
            for ending, data in label_members(row, classes).items():
                add(f"{row['key']}.{ending}", data)
            places.append(place)
    return buffer.getvalue(), places
