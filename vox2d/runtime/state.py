"""OUT/.build: what a job needs in order to go on after a stop, and caches that save time.

Each object is checksummed, and one that is missing or damaged is simply made again.
"""

from typing import Any

import msgpack
from xxhash import xxh3_64_digest

from vox2d.storage import Folder

STATE = ".build"
VERSION_1_ROWS = f"{STATE}/samples"  # its copy of the table
_CHECKSUM_BYTES = 8


def pack(value: Any) -> bytes:
    return msgpack.packb(value, default=lambda number: number.tolist())  # users' NumPy values


def state_bytes(value: Any) -> bytes:
    data = pack(value)
    return xxh3_64_digest(data) + data


def load_state(folder: Folder, name: str) -> Any:
    """The saved value, or None."""
    data = memoryview(folder.find(f"{STATE}/{name}") or b"")
    checksum, packed = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    return msgpack.unpackb(packed) if checksum == xxh3_64_digest(packed) else None
