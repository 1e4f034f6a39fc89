"""What a run and an evaluation both hold: predictions, their metrics, and the checksums of these."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import Field

from vox2d.dataset.table import from_parquet
from vox2d.errors import Damaged, Refused
from vox2d.grid import Array
from vox2d.models.metrics import Metrics
from vox2d.models.score_text import scores_text
from vox2d.models.targets import Target, stored_target
from vox2d.records import ChecksummedRecord, StoredFile
from vox2d.storage import Folder

if TYPE_CHECKING:
    import pyarrow as pa

PREDICTIONS, METRICS = "predictions.parquet", "metrics.json"


class ResultsRecord(ChecksummedRecord):
    target: dict[str, Any]
    files: dict[Annotated[str, Field(pattern=r"^[\w-]+\.\w+$")], StoredFile]  # empty until it is finished

    @classmethod
    def is_finished_in(cls, folder: Folder) -> bool:
        return folder.has(cls.FILE) and bool(cls.read(folder).files)

    @classmethod
    def read_finished(cls, folder: Folder) -> Self:
        if not (record := cls.read(folder)).files:
            raise Refused(
                f"the {cls.KIND} in {folder.url} is not finished. The command that began it will finish it"
            )
        return record


class EvaluationRecord(ResultsRecord):
    FILE = "evaluation.json"
    KIND = "evaluation"

    run_checksum: str
    cohort: str  # a hash of where it lies
    in_training: list[str]  # the patients who were left out for that
    resamples: int


@dataclass(frozen=True)
class Results:
    folder: Folder
    record: ResultsRecord

    @cached_property
    def target(self) -> Target:
        return stored_target(self.record.target)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """As in metrics.json."""
        return json.loads(self.read(METRICS))

    @cached_property
    def scores(self) -> Metrics:
        """The same, as a typed record."""
        return Metrics(**self.metrics)

    @cached_property
    def predictions(self) -> pa.Table:
        """A row for each held-out sample, as in predictions.parquet."""
        return from_parquet(self.read(PREDICTIONS))

    def answers(self, target: Target) -> Array:
        """Those of `predictions`, with the outputs in the order of `target`."""
        return np.column_stack([self.predictions[name] for name in target.output_columns])

    def read(self, name: str) -> bytes:
        if name not in self.record.files:
            raise Damaged(f"the run in {self.folder.url} has no {name}. A sweep's trials keep no weights")
        return self.folder.read(name, self.record.files[name].sha256)

    def __str__(self) -> str:
        return f"{scores_text(self.scores)}\nReport: {self.folder.url}/report.html"


@dataclass(frozen=True)
class Evaluation(Results):
    """A run's scores on an outside cohort."""

    record: EvaluationRecord

    @property
    def resamples(self) -> int:
        return self.record.resamples
