"""What every worker of a training is given, and what each model leaves behind."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vox2d.dataset.reader import Dataset
from vox2d.errors import Vox2dError
from vox2d.evaluate.rounds import Round
from vox2d.grid import Array
from vox2d.models.backbone import WEIGHTS_FILE, read_weights
from vox2d.models.metrics import TrainedModel
from vox2d.models.run import NetworkInput
from vox2d.models.targets import Target
from vox2d.records import StoredFile
from vox2d.runtime.state import STATE
from vox2d.runtime.work_folder import WorkFolder
from vox2d.settings import TrainSettings
from vox2d.storage import Location, absolute, is_local
from vox2d.transforms import Transform

FIRST_WEIGHTS = "first-weights"
PROGRESS = "training"  # the part of the state that holds checkpoints and finished rounds
SHARE_DONE = "share-done"  # in the state, for whoever waits for the run


class Diverged(Vox2dError):
    """The loss is no longer a number."""


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    work: WorkFolder
    settings: TrainSettings
    transform: Transform
    target: Target
    truth: Array
    rounds: list[Round]
    takes: NetworkInput
    weights: str | None
    keep_weights: bool
    checkpoint_seconds: float


def shared_weights(work: WorkFolder, weights: Location | None) -> str | None:
    """The folder of first weights, copied to where every node can see it if it is on this one's disk."""
    if weights is None:
        return None
    if not is_local(url := absolute(weights)):
        return url
    work.write(f"{STATE}/{FIRST_WEIGHTS}/{WEIGHTS_FILE}", read_weights(url))
    return work / f"{STATE}/{FIRST_WEIGHTS}"


class RoundResult(NamedTuple):
    model: TrainedModel
    answers: Array  # for the round's test rows
    files: dict[str, StoredFile]
    seconds: float
    hardware: str

    def save(self, work: WorkFolder, number: int) -> None:
        files = {name: file.model_dump() for name, file in self.files.items()}
        work.save(
            f"{PROGRESS}/round-{number}",
            [self.model.model_dump(), self.answers, files, self.seconds, self.hardware],
        )

    @classmethod
    def load(cls, work: WorkFolder, number: int) -> RoundResult | None:
        if (saved := work.load(f"{PROGRESS}/round-{number}")) is None:
            return None
        model, answers, files, seconds, hardware = saved
        files = {name: StoredFile(**file) for name, file in files.items()}
        return cls(TrainedModel(**model), np.array(answers), files, seconds, hardware)
