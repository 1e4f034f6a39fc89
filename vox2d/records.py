"""JSON files that carry their format version and their own checksum."""

import json
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from vox2d.errors import Damaged, Refused
from vox2d.storage import Folder, sha256


class Record(BaseModel):
    """Stored facts. Fields that a later vox2d adds within a format version are passed over."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def plain(self) -> dict[str, Any]:
        """As JSON holds it."""
        return self.model_dump(mode="json")


class StoredFile(Record):
    sha256: str
    bytes: int

    @classmethod
    def of(cls, data: Any) -> Self:
        return cls(sha256=sha256(data), bytes=len(data))


class ChecksummedRecord(Record):
    FILE: ClassVar[str]
    KIND: ClassVar[str]
    VERSION: ClassVar[int] = 2

    format_version: int = 2  # of the file that it was read from
    checksum: str = ""

    @classmethod
    def upgrade(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields of an earlier format version, as this one has them."""
        return fields

    def to_bytes(self) -> bytes:
        fields = {"format": f"vox2d-{self.KIND}"} | self.model_dump(mode="json", exclude={"checksum"})
        return json.dumps(fields | {"checksum": _checksum(fields)}, indent=1).encode() + b"\n"

    @classmethod
    def read(cls, folder: Folder) -> Self:
        if (data := folder.find(cls.FILE)) is None:
            raise Refused(
                f"{folder.url} has no {cls.FILE}, so it is no finished {cls.KIND}. "
                "Check the path. If a job there was interrupted, the command that began it will finish it"
            )
        return cls.parse(data, folder.url)

    @classmethod
    def parse(cls, data: bytes, place: str) -> Self:
        try:
            fields = json.loads(data)
            kind, version = fields["format"], int(fields["format_version"])
        except ValueError, KeyError, TypeError, RecursionError:
            raise Damaged(f"{cls.FILE} in {place} is damaged, or was not written by vox2d") from None
        if version > cls.VERSION:
            raise Refused(f"{place} has format {kind} {version}, which needs a newer vox2d")
        checksum = fields.pop("checksum", None)
        if kind != f"vox2d-{cls.KIND}" or checksum != _checksum(fields):
            raise Damaged(f"{cls.FILE} in {place} does not match its checksum")
        try:
            return cls(**cls.upgrade(fields) if version < cls.VERSION else fields, checksum=checksum)
        except ValidationError as error:
            problem = error.errors()[0]
            raise Damaged(f"{cls.FILE} in {place} is invalid: {problem['loc']} {problem['msg']}") from None


def _checksum(fields: Mapping[str, Any]) -> str:
    return sha256(json.dumps(fields, sort_keys=True).encode())
