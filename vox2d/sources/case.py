"""What a source hands over: cases first, then each case's samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from vox2d.formats.scan import Scan
from vox2d.storage import File
from vox2d.volume import Volume


@dataclass(frozen=True)
class Case:
    """One scan's files, as a source finds them without reading voxels.

    Args:
        name: Different for each case. The keys of its samples start with it.
        patient: All cases of a patient share a fold.
        files: Every file that loading it reads, by role, such as "t1" or "mask".
        label: The class of its samples, unless they have their own.
        split: "train", "val" or "test", where the user chose.
        columns: Copied to samples.parquet.
        aliases: Other names of the patient. Cases that share one share a fold.
        details: Whatever else the source needs to load the case.
        copies_count_once: Leave it out if another case has the same scan and images.
        scan: Its scan's path. Cases that share one are converted one after another.
        given_labels: Set by --labels: each part's label. Other samples then get the case's, not their own.

    Example:
        >>> def cases(raw):
        ...     return [Case(file.name, patient=file.name[:4], files={"scan": file}) for file in raw.files]
    """

    name: str
    patient: str
    files: Mapping[str, File]
    label: str | None = None
    split: str | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    aliases: Sequence[str] = ()
    details: Any = None
    copies_count_once: bool = False
    scan: str = ""
    given_labels: Mapping[str, str | None] | None = None

    @property
    def folder(self) -> str:
        """Where to look, for messages."""
        return self.scan or next((file.folder for file in self.files.values()), "")


@dataclass(frozen=True)
class Sample:
    """One region of a case's scan, which becomes one row of the dataset.

    Args:
        volume: The scan and the region.
        label: Its class. By default the case's.
        part: Tells several samples of one case apart.
        columns: Copied to samples.parquet.
        channels: The names of the volume's channels, if they have any.
        diameter_mm: A better figure than the region's longest axial chord, if there is one.
        scan: The scan by whose voxels the same person is recognised under another name.
        notes: What the user should know of it. Each is listed once with its samples, and stored.

    Example:
        >>> import numpy as np
        >>> Sample(Volume.from_arrays(np.ones((1, 8, 8, 8))), label="benign").volume.volume_mm3
        512.0
    """

    volume: Volume
    label: str | None = None
    part: str = ""
    columns: Mapping[str, Any] = field(default_factory=dict)
    channels: Sequence[str] = ()
    diameter_mm: float | None = None
    scan: Scan | None = None
    notes: Sequence[str] = ()


class Skipped(NamedTuple):
    """A case or part of one that is left out by a rule, or failed. `file` is for the log only."""

    case: str
    status: Literal["excluded", "failed"]
    reason: str
    file: str = ""

    @property
    def kind(self) -> str:
        return self.reason.partition(": ")[0]

    def without_path(self) -> Skipped:
        """As it may be stored."""
        return self._replace(file="")
