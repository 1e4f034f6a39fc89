"""What a source hands over: cases first, then each case's samples."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from vox2d.storage import File
from vox2d.volume import Volume

if TYPE_CHECKING:
    from vox2d.sources.raw import Raw


@dataclass(frozen=True)
class Case:
    """One scan's files. It is converted again whenever anything here changes."""

    name: str
    patient: str
    files: Mapping[str, File]  # by role, such as "t1" or "mask"
    label: str | None = None
    split: str | None = None  # train, val or test, where the user chose
    columns: Mapping[str, Any] = field(default_factory=dict)  # copied to samples.parquet
    aliases: Sequence[str] = ()  # other names of the patient; cases that share one share a fold
    details: Any = None  # whatever else the source needs to load the case, as plain values
    copies_count_once: bool = False  # leave it out if another has the same `scan_id` column and images


@dataclass(frozen=True)
class Sample:
    """One labelled region. `part` tells several in one case apart."""

    volume: Volume
    label: str | None = None
    part: str = ""
    columns: Mapping[str, Any] = field(default_factory=dict)
    channels: Sequence[str] = ()  # the names of the volume's channels, if they have any


class Skipped(NamedTuple):
    """A case or part of one that is left out by a rule, or failed. `file` is for the log only."""

    case: str
    status: Literal["excluded", "failed"]
    reason: str
    file: str = ""

    @property
    def kind(self) -> str:
        return self.reason.partition(": ")[0]


class Source(Protocol):
    @property
    def name(self) -> str: ...

    def cases(self, raw: "Raw", /) -> Iterable[Case | Skipped]:
        """Sort RAW's files into cases, without reading voxels."""

    def load(self, case: Case, /) -> Iterable[Sample | Skipped]:
        """Read one case, on a worker. Raise CaseError if it cannot be used."""
