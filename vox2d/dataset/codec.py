"""An image is compressed once, and those bytes serve both as its Zarr chunk and in its shard.

Gzip members may follow each other, so `gzip(npy header) + chunk` is a valid .npy.gz file.
"""

import io
from functools import cache

import deflate
import numpy as np
from xxhash import xxh3_64_hexdigest
from zlib_ng import zlib_ng

from vox2d.dataset.record import MAX_IMAGE_BYTES, ImageKind
from vox2d.errors import Damaged
from vox2d.grid import Array

LEVEL = 1
_AS_GZIP = 16 + zlib_ng.MAX_WBITS


def compress(image: Array) -> bytes:
    # Voxels hardly repeat, except for runs of background. Coding only those is up to ten times as fast,
    # and leaves no search whose outcome could differ between processors.
    packer = zlib_ng.compressobj(LEVEL, wbits=_AS_GZIP, strategy=zlib_ng.Z_RLE)
    return packer.compress(np.ascontiguousarray(image, image.dtype.newbyteorder("<")).data) + packer.flush()


def chunk_checksum(chunk: bytes) -> str:
    return xxh3_64_hexdigest(chunk)


def decompress(chunk: bytes, kind: ImageKind) -> Array:
    """The image, with gzip's checksum verified."""
    if not 0 < kind.nbytes <= MAX_IMAGE_BYTES:
        raise Damaged(f"an image of {kind} is beyond the limit of {MAX_IMAGE_BYTES >> 20} MiB")
    try:
        return np.frombuffer(deflate.gzip_decompress(chunk, kind.nbytes), kind.dtype).reshape(kind.shape)
    except deflate.DeflateError, ValueError:
        raise Damaged("an image is cut short or changed") from None


@cache
def npy_prefix(kind: ImageKind) -> bytes:
    header = io.BytesIO()
    fields = {"descr": np.dtype(kind.dtype).str, "fortran_order": False, "shape": kind.shape}
    np.lib.format.write_array_header_1_0(header, fields)
    return bytes(deflate.gzip_compress(header.getvalue(), 0))
