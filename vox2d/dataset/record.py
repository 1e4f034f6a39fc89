"""dataset.json: what a dataset holds, and the checksum of each of its files."""

import json
import math
import re
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from vox2d.errors import Damaged, Refused, counted, some
from vox2d.settings import BuildSettings
from vox2d.storage import Folder, sha256

SAMPLES, SKIPPED, CARD = "samples.parquet", "skipped.parquet", "README.md"
SPLITS = ("train", "val", "test", "unlabelled")
MAX_IMAGE_BYTES = 1 << 30

TRANSFORM_NAME = r"[a-z0-9][a-z0-9_-]*"
FILE_NAME = re.compile(
    rf"(samples|skipped)\.parquet|README\.md|croissant\.json|report\.html|shards/[a-z]+-\d\d-\d+\.tar"
    rf"|images\.zarr/(zarr\.json|{TRANSFORM_NAME}/(zarr\.json|c/\d+/0/0/0))"
)


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Sealed(Model):
    """A JSON file that carries its format version and its own checksum."""

    FILE: ClassVar[str]
    KIND: ClassVar[str]
    VERSION: ClassVar[int] = 1

    checksum: str = ""

    def to_bytes(self) -> bytes:
        head = {"format": f"vox2d-{self.KIND}", "format_version": self.VERSION}
        fields = head | self.model_dump(mode="json", exclude={"checksum"})
        return json.dumps(fields | {"checksum": _checksum(fields)}, indent=1).encode() + b"\n"

    @classmethod
    def read(cls, folder: Folder) -> Self:
        if not folder.has(cls.FILE):
            raise Refused(
                f"{folder.url} has no {cls.FILE}, so it is no finished {cls.KIND}. "
                "If it was interrupted, the command that began it will finish it"
            )
        try:
            fields = json.loads(folder.read(cls.FILE))
            kind, version = fields["format"], int(fields["format_version"])
        except (ValueError, KeyError, TypeError, RecursionError):
            raise Damaged(f"{cls.FILE} in {folder.url} is damaged, or was not written by vox2d") from None
        if kind != f"vox2d-{cls.KIND}" or version > cls.VERSION:
            raise Refused(f"{folder.url} has format {kind} {version}, which needs a newer vox2d")
        if (checksum := fields.pop("checksum", None)) != _checksum(fields):
            raise Damaged(f"{cls.FILE} in {folder.url} does not match its checksum")
        try:
            return cls(**fields, checksum=checksum)
        except ValidationError as error:
            problem = error.errors()[0]
            raise Damaged(
                f"{cls.FILE} in {folder.url} is invalid: {problem['loc']} {problem['msg']}"
            ) from None


def _checksum(fields: dict[str, Any]) -> str:
    return sha256(json.dumps(fields, sort_keys=True).encode())


class ImageKind(Model):
    shape: tuple[int, int, int]
    dtype: Annotated[str, Field(pattern=r"^(u?int(8|16|32|64)|float(16|32|64))$")]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * int(self.dtype.lstrip("uintfloa")) // 8

    def __str__(self) -> str:
        return f"{' x '.join(map(str, self.shape))} {self.dtype}"


class Stored(Model):
    sha256: str
    bytes: int

    @classmethod
    def write(cls, folder: Folder, name: str, data: Any) -> "Stored":
        folder.write(name, data)
        return cls(sha256=sha256(data), bytes=len(data))


class Counts(Model):
    samples: int
    patients: int
    by_split: dict[str, dict[str, int]]  # split -> class -> samples
    excluded: dict[str, int]  # rule -> cases or nodules that it left out
    failed: dict[str, int]

    def __str__(self) -> str:
        lines = [f"{counted(self.samples, 'sample')} of {counted(self.patients, 'patient')}"]
        for split, classes in self.by_split.items():
            lines.append(f"  {split:<11}{some((f'{n:,} {name}' for name, n in classes.items()), 12)}")
        return "\n".join(lines)


class Record(Sealed):
    FILE = "dataset.json"
    KIND = "dataset"

    vox2d_version: str
    settings: BuildSettings
    curve: str
    classes: list[str]
    channels: list[str]
    ct: bool
    own_splits: bool
    images: dict[Annotated[str, Field(pattern=f"^{TRANSFORM_NAME}$")], ImageKind]
    counts: Counts
    files: dict[Annotated[str, Field(pattern=f"^({FILE_NAME.pattern})$")], Stored]
