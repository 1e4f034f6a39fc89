"""A run's files. Reading them needs no torch, and unpickles nothing."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from vox2d.dataset.record import ImageKind, Model, Sealed, Stored
from vox2d.dataset.table import from_parquet
from vox2d.errors import Damaged, Refused
from vox2d.report.scores import scores_text
from vox2d.settings import BuildSettings, TrainSettings
from vox2d.storage import Folder, Location

if TYPE_CHECKING:
    import pyarrow as pa

PREDICTIONS, METRICS = "predictions.parquet", "metrics.json"


def weights_name(number: int) -> str:
    return f"model-{number}.safetensors"


class Seen(Model):
    """What one model trained on or picked its epoch by."""

    patients: list[str]
    scans: list[str]


class RunRecord(Sealed):
    FILE = "run.json"
    KIND = "run"

    vox2d_version: str
    settings: TrainSettings
    start_weights: str | None  # the SHA-256 of weights from a folder
    dataset_checksum: str
    dataset_settings: BuildSettings
    classes: list[str]
    channels: list[str]
    ct: bool
    image: ImageKind
    training: list[Seen]  # for each model
    files: dict[Annotated[str, Field(pattern=r"^[\w-]+\.\w+$")], Stored]  # empty until it is finished


@dataclass(frozen=True)
class Run:
    folder: Folder
    record: RunRecord

    def read(self, name: str) -> bytes:
        if name not in self.record.files:
            raise Damaged(f"the run in {self.folder.url} has no {name}. A sweep's trials keep no weights")
        return self.folder.read(name, self.record.files[name].sha256)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return json.loads(self.read(METRICS))

    @cached_property
    def predictions(self) -> "pa.Table":
        return from_parquet(self.read(PREDICTIONS))

    def __str__(self) -> str:
        return f"{scores_text(self.metrics)}\nReport: {self.folder.url}/report.html"


def open_run(path: Location) -> Run:
    """Open a finished run on a disk or at an fsspec URL."""
    folder = Folder.at(path)
    if not (record := RunRecord.read(folder)).files:
        raise Refused(f"the run in {folder.url} is not finished. The command that began it will finish it")
    return Run(folder, record)
