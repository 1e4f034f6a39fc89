"""Guards that every reader shares: size limits, and errors that name the file."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from vox2d.errors import CaseError, Refused
from vox2d.storage import File, is_local, is_store_failure, read, read_ranges

MAX_SCAN_BYTES = 4 << 30  # a 1024 x 1024 x 2000 CT is just below
MAX_SIDE = 16_384
MAX_TEXT_BYTES = 256 << 20
HEADER_BYTES = 8192
USUAL_GZIP_RATIO = 4


def check_shape(shape: Sequence[int], itemsize: int) -> None:
    if min(shape) < 1 or max(shape) > MAX_SIDE or math.prod(shape) * itemsize > MAX_SCAN_BYTES:
        raise CaseError(
            f"the header claims a size beyond the limit of {MAX_SCAN_BYTES >> 30} GiB and {MAX_SIDE} voxels "
            f"a side; crop the scan or get the file again: {' x '.join(map(str, shape))}"
        )


def unpacked_bytes(file: File) -> int:
    """A guess, for sharing out work and memory."""
    if not file.name.lower().endswith(".gz"):
        return file.size
    if is_local(file.url) and file.size > 256 << 10:  # a smaller one cannot unpack to much
        with suppress(OSError):
            return max(file.size, int.from_bytes(read(file.url, file.size - 4, 4), "little"))
    return USUAL_GZIP_RATIO * file.size


def read_whole(file: File, limit: int = MAX_SCAN_BYTES) -> bytes:
    if file.size > limit:
        raise CaseError(f"a file is larger than the limit of {limit >> 20:,} MiB: {file.size >> 20:,} MiB")
    return read(file.url)


def read_starts(files: Sequence[File], length: int = HEADER_BYTES) -> list[bytes | OSError]:
    """The first bytes of each file, or why that one file cannot be opened."""
    try:
        starts = iter(read_ranges([(file.url, 0, length) for file in files if file.size]))
        return [next(starts) if file.size else b"" for file in files]
    except (PermissionError, FileNotFoundError) as error:
        return [error] if len(files) == 1 else [read_starts([file], length)[0] for file in files]


@contextmanager
def reading(file: File, role: str) -> Iterator[None]:
    """Turn whatever a parser raises into an error that names the file and the remedy."""
    try:
        yield
    except CaseError as error:
        joint = ", in" if ": " in error.reason else ":"
        raise CaseError(f"{error.reason}{joint} the {role} file", file.url) from error
    except MemoryError, Refused:
        raise
    except Exception as error:  # parsers raise anything on damaged input
        if is_store_failure(error):
            raise
        if isinstance(error, PermissionError):
            raise CaseError(
                f"a file is locked; get permission to read it: the {role} file", file.url
            ) from error
        cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        cause = cause.replace(file.url, "").strip().rpartition("\n")[2][:200] or type(error).__name__
        raise CaseError(
            f"a file cannot be read; get it again: the {role} file ({cause})", file.url
        ) from error
