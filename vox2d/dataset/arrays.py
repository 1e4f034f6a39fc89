"""images.zarr: Zarr 3 arrays with one chunk per image, many chunks to a file.

The chunks arrive compressed, so a file is only those bytes and the index of Zarr's sharding codec.
"""

import json
from collections.abc import Mapping, Sequence

import google_crc32c
import numpy as np

from vox2d.dataset.codec import LEVEL
from vox2d.dataset.reader import Dataset
from vox2d.dataset.record import ImageKind
from vox2d.dataset.shards import SHARD_BYTES
from vox2d.errors import Damaged

MOST_ROWS = 256
_ABSENT = 2**64 - 1


def rows_per_file(largest_chunk: int) -> int:
    return max(1, min(MOST_ROWS, SHARD_BYTES // largest_chunk))


def stored_rows_per_file(dataset: Dataset, transform: str) -> int | None:
    """None if the array's metadata is damaged."""
    try:
        node = json.loads(dataset.read(f"images.zarr/{transform}/zarr.json"))
        return int(node["chunk_grid"]["configuration"]["chunk_shape"][0])
    except Damaged, ValueError, LookupError, TypeError:
        return None


def files_of(transform: str, samples: int, rows: int) -> dict[str, range]:
    """The rows in each of an array's files."""
    return {
        f"images.zarr/{transform}/c/{number}/0/0/0": range(start, min(start + rows, samples))
        for number, start in enumerate(range(0, samples, rows))
    }


def pack_chunks(chunks: Sequence[bytes], rows: int) -> bytes:
    sizes = np.array([len(chunk) for chunk in chunks])
    index = np.full((rows, 2), _ABSENT, "<u8")
    index[: len(chunks)] = np.column_stack([sizes.cumsum() - sizes, sizes])
    return b"".join([*chunks, index.tobytes(), google_crc32c.value(index.tobytes()).to_bytes(4, "little")])


def metadata(images: Mapping[str, ImageKind], samples: int, rows: Mapping[str, int]) -> dict[str, bytes]:
    """Every zarr.json, by name."""
    little = {"name": "bytes", "configuration": {"endian": "little"}}
    nodes: dict[str, dict[str, object]] = {"images.zarr/zarr.json": {"node_type": "group"}}
    for name, kind in images.items():
        sharding = {
            "chunk_shape": [1, *kind.shape],
            "codecs": [little, {"name": "gzip", "configuration": {"level": LEVEL}}],
            "index_codecs": [little, {"name": "crc32c"}],
            "index_location": "end",
        }
        nodes[f"images.zarr/{name}/zarr.json"] = {
            "node_type": "array",
            "shape": [samples, *kind.shape],
            "data_type": kind.dtype,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [rows[name], *kind.shape]}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": 0,
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
            "dimension_names": ["sample", "channel", "row", "column"],
        }
    return {name: json.dumps({"zarr_format": 3} | node, indent=1).encode() for name, node in nodes.items()}
