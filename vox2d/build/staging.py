"""OUT/.build: converted cases and other resume state.

Each object is checksummed, and one that is missing or damaged is simply made again.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import deflate
import msgpack

from vox2d.build.convert import Converted, Summary
from vox2d.errors import Damaged
from vox2d.sources.case import Skipped
from vox2d.storage import Folder

BUILD = ".build"


@dataclass(frozen=True)
class Staging:
    out: Folder

    def load(self, name: str) -> Any:
        try:
            data = memoryview(self.out.read(f"{BUILD}/{name}"))
        except Damaged:
            return None
        return msgpack.unpackb(data[4:]) if data[:4] == _checksum(data[4:]) and len(data) > 4 else None

    def save(self, name: str, value: Any) -> None:
        data = msgpack.packb(value, default=lambda number: number.tolist())  # users' NumPy values
        self.out.write(f"{BUILD}/{name}", _checksum(data) + data)

    def load_case(self, stamp: str) -> Converted | None:
        if (fields := self.load(f"cases/{stamp}")) is None:
            return None
        samples, skipped, chunks = fields
        return Converted(
            [Summary(*sample) for sample in samples], [Skipped(*skip) for skip in skipped], chunks
        )

    def save_case(self, stamp: str, converted: Converted) -> None:
        self.save(
            f"cases/{stamp}",
            converted._replace(skipped=[skip._replace(file="") for skip in converted.skipped]),
        )

    def cases_other_than(self, stamps: Iterable[str]) -> list[str]:
        return sorted(
            self.out.files(f"{BUILD}/cases").keys() - {f"{BUILD}/cases/{stamp}" for stamp in stamps}
        )


def _checksum(data: Any) -> bytes:
    return deflate.crc32(data).to_bytes(4, "little")
