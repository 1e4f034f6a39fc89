"""What converting a case found. The dataset's index keeps it, so that the case need not be read again."""

import gzip
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgpack

from vox2d.builder.code_stamps import our_code
from vox2d.dataset.table import Row
from vox2d.runtime.state import pack
from vox2d.sources.case import Skipped
from vox2d.spilled import Spilled

RoleSpan = tuple[str, int, int | None]  # a file's role, where to start, and how many bytes; None for all


class ImageSummary(NamedTuple):
    shape: Any  # [C, H, W]
    dtype: str
    size: int  # compressed
    checksum: str
    columns: Row  # from its transform
    notes: list[str]


class SampleSummary(NamedTuple):
    """All that the driver learns of a sample. Its images stay with the workers."""

    part: str
    label: str | None
    geometry: Row
    columns: Row  # from the source
    notes: list[str]
    ct: bool
    channels: list[str]
    has_scan: bool  # whether the scan may tell who the patient is
    scan_id: str | None
    scan_digest: str | None  # None until it is needed, unless the scan is small
    images: dict[str, ImageSummary]  # by transform


class Conversion(NamedTuple):
    samples: list[SampleSummary]
    skipped: list[Skipped]
    transform_stamps: dict[str, str]
    spans: list[RoleSpan]  # what was read of the case's files
    content: str  # a hash of those bytes

    @property
    def failed(self) -> bool:
        return any(skip.status == "failed" for skip in self.skipped)

    def checksums(self, transform: str) -> list[str]:
        return [sample.images[transform].checksum for sample in self.samples]

    def without_paths(self) -> Conversion:
        return self._replace(skipped=[skip.without_path() for skip in self.skipped]) if self.skipped else self

    @classmethod
    def of_failure(cls, failure: Skipped) -> Conversion:
        return cls([], [failure], {}, [], "")

    @classmethod
    def unpack(cls, fields: list[Any]) -> Conversion:
        samples, skipped, stamps, spans, content = fields
        return cls(
            [
                SampleSummary._make([*about, {name: ImageSummary(*image) for name, image in images.items()}])
                for *about, images in samples
            ],
            [Skipped(*skip) for skip in skipped],
            stamps,
            [tuple(span) for span in spans],
            content,
        )


UNCONVERTED = Conversion([], [], {}, [], "")


def spilled_conversions() -> Spilled[Conversion]:
    return Spilled(weight=lambda own: len(own.samples) + len(own.spans) / 32)


def pack_conversions(stamps: Sequence[str], conversions: Sequence[Conversion]) -> bytes:
    """By the cases' stamps. Those that failed are left out, so that they are tried again."""
    with gzip.GzipFile(fileobj=(buffer := io.BytesIO()), mode="wb", compresslevel=1, mtime=0) as file:
        file.write(pack(our_code()))
        for number in sorted(range(len(stamps)), key=stamps.__getitem__):
            if not (own := conversions[number]).failed:
                file.write(pack([stamps[number], own.without_paths()]))
    return buffer.getvalue()


class StoredConversions:
    """Those of a dataset's index, unless other code made them."""

    def __init__(self, data: bytes = b"") -> None:
        self._conversions, self._places = spilled_conversions(), dict[str, int]()
        items = msgpack.Unpacker(gzip.GzipFile(fileobj=io.BytesIO(data)))
        for stamp, fields in items if next(items, None) == our_code() else ():
            self._places[stamp] = len(self._conversions)
            self._conversions.append(Conversion.unpack(fields))

    def get(self, stamp: str) -> Conversion | None:
        return self._conversions[self._places[stamp]] if stamp in self._places else None
