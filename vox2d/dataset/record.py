"""dataset.json: what a dataset holds, and the checksum of each of its files."""

import math
from typing import Annotated, Any, Self

from pydantic import Field

from vox2d.dataset.names import FILE_NAME, TRANSFORM_NAME, fixed_name, index_prefix
from vox2d.errors import counted, some
from vox2d.records import ChecksummedRecord, Record, StoredFile

SPLITS = ("train", "val", "test", "unlabelled")
MAX_IMAGE_BYTES = 1 << 30


class ImageKind(Record):
    shape: tuple[int, int, int]
    dtype: Annotated[str, Field(pattern=r"^(u?int(8|16|32|64)|float(16|32|64))$")]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * int(self.dtype.lstrip("uintfloa")) // 8

    def __str__(self) -> str:
        return f"{' x '.join(map(str, self.shape))} {self.dtype}"


class Counts(Record):
    samples: int
    patients: int
    by_split: dict[str, dict[str, int]]  # split -> class -> samples
    excluded: dict[str, int]  # rule -> cases or nodules that it left out
    failed: dict[str, int]

    def __str__(self) -> str:
        lines = [f"{counted(self.samples, 'sample')} of {counted(self.patients, 'patient')}"]
        for split, classes in self.by_split.items():
            counts = (
                f"{n:,} {name if name[:1].isalpha() else 'of class ' + name}" for name, n in classes.items()
            )
            lines.append(f"  {split:<11}{some(counts, 12)}")
        return "\n".join(lines)


class DatasetRecord(ChecksummedRecord):
    FILE = "dataset.json"
    KIND = "dataset"

    vox2d_version: str
    settings: dict[str, Any]  # those that applied, by their Python names
    curve: str
    classes: list[str]  # by number: every class that the dataset has ever held
    positive: str | None = None  # where the source names it
    channels: list[str]
    ct: bool
    own_splits: bool
    images: dict[Annotated[str, Field(pattern=f"^{TRANSFORM_NAME}$")], ImageKind]
    own_transforms: dict[str, str] = Field(default_factory=dict)  # a hash of the code of each
    counts: Counts
    notes: list[str] = Field(default_factory=list)  # merged labels, joined patients and the like
    files: dict[Annotated[str, Field(pattern=f"^({FILE_NAME.pattern})$")], StoredFile]
    same_as: str | None = None  # the checksum before updates that changed no sample

    @property
    def identity(self) -> str:
        """What a run knows its dataset by."""
        return self.same_as or self.checksum

    def following(self, old: Self | None) -> Self:
        """With the identity of `old`, if only a newer vox2d or other raw files made the same samples."""
        apart = {"vox2d_version", "files", "same_as", "checksum"}
        if old is None or self.model_dump(exclude=apart) != old.model_dump(exclude=apart):
            return self
        if self.index_file("samples") != old.index_file("samples"):  # its name is a hash
            return self
        is_repair = (self.vox2d_version, self.files) == (old.vox2d_version, old.files)
        return self.model_copy(update={"same_as": old.same_as if is_repair else old.identity})

    def index_file(self, role: str) -> str:
        """The name of the table that vox2d reads. Version 1 has only the copy under a fixed name."""
        return next((name for name in self.files if name.startswith(index_prefix(role))), fixed_name(role))
