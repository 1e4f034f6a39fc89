"""A run's files. Reading them needs no torch, and unpickles nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import Field

from vox2d.dataset.record import Counts, ImageKind
from vox2d.dataset.table import Row
from vox2d.errors import require
from vox2d.models.linear import BASELINES, STORED_BASELINES, Baselines
from vox2d.models.results import Results, ResultsRecord
from vox2d.records import Record
from vox2d.settings import Form, TrainSettings
from vox2d.storage import Folder, Location
from vox2d.transforms import TransformLike
from vox2d.volume import Volume

if TYPE_CHECKING:
    from vox2d.models.model import Model
    from vox2d.models.module import RunModule


CHOSEN = "chosen"  # the run that a study or a sweep ends with


def weights_name(number: int) -> str:
    return f"model-{number}.safetensors"


class TrainingPatients(Record):
    """Whom one model trained on or picked its epoch by: all their names, and their scans' hashes."""

    patients: list[str]
    scans: list[str]


class Fit(Record):
    """The sides to which each piece of an image is enlarged, and then padded, for a model."""

    enlarged: tuple[int, ...]
    padded: tuple[int, ...]


class NetworkInput(Record):
    """The images that a run's networks take, and what is done to them first."""

    image: ImageKind
    scales_rows: bool  # whether each row has a scale of its own, rather than each channel
    removes_gain: bool = False  # whether each is divided by its scan's intensity level
    form: Form = "matrix"
    shrink: int = 1
    fit: Fit | None = None

    @property
    def piece(self) -> tuple[int, ...]:
        """The shape of what the model is given at a time: a tile, a cube, or the whole image."""
        channels, height, width = self.image.shape
        if self.form == "tiles":
            return channels, height, height
        if self.form == "cube":
            return channels, width, width, width
        return channels, height // self.shrink, width // self.shrink


class Member(Record):
    """Models of one kind, whose answers are averaged: networks, or linear ones."""

    settings: dict[str, Any]
    takes: NetworkInput | None  # None for linear ones
    models: list[int]  # their numbers in the run

    @property
    def title(self) -> str:
        if self.takes is None:
            return f"a linear model on {self.settings['model']}"
        return f"{self.settings['model']} on {self.settings['transform']} images"


class RunRecord(ResultsRecord):
    FILE = "run.json"
    KIND = "run"

    vox2d_version: str
    settings: dict[str, Any]
    start_weights: str | None  # the SHA-256 of weights from a folder
    dataset_checksum: str
    dataset_settings: dict[str, Any]
    own_transform: str | None = None  # a hash of the code that made the images, if it is the user's
    channels: list[str]
    channel_count: int | None = None  # of the scans, if they all have as many
    ct: bool
    regions: list[str] = Field(default_factory=lambda: ["mask"])  # the dataset's kinds of region
    subregions: list[str] = Field(default_factory=list)  # those that the dataset's masks have
    needs_voxel_size: bool = False  # whether the scans' voxels were not all 1 mm wide
    scan_shape: tuple[int, ...] | None = None  # if the scans had no voxel size
    takes: NetworkInput | None  # None for a linear model
    averaged: list[Member] = Field(default_factory=list)  # if it has models of several kinds
    training: list[TrainingPatients]  # for each model
    # For a paper's methods. Version 1 has none of these.
    counts: Counts | None = None
    without_target: int = 0  # samples
    own_splits: bool = False
    versions: dict[str, str] = Field(default_factory=dict)
    hardware: list[str] = Field(default_factory=list)
    seconds: float | None = None

    @property
    def members(self) -> list[Member]:
        models = list(range(len(self.training)))
        return self.averaged or [Member(settings=self.settings, takes=self.takes, models=models)]

    @property
    def title(self) -> str:
        *first, last = (member.title for member in self.members)
        return f"the average of {', '.join(first)} and {last}" if first else last

    @classmethod
    def upgrade(cls, fields: dict[str, Any]) -> dict[str, Any]:
        settings = fields["settings"]
        target = {"kind": "classes", "column": "label", "classes": fields["classes"]}
        built = fields["dataset_settings"]
        if fields["ct"] and settings["transform"] == "2did" and built.get("identity_of") == "cube":
            built = built | {"window": [-1024, 3071]}  # its grey levels began at air, as a window's do
        return fields | {
            "dataset_settings": built,
            "target": target | {"positive": settings["positive"]},
            "takes": {"image": fields["image"], "scales_rows": settings["transform"] == "2did"},
            "settings": settings | {"test_folds": []} if settings["cv"] else settings,  # it ignored them
        }


@dataclass(frozen=True)
class Run(Results):
    """A finished run, as `open_run` and `train_model` return it."""

    record: RunRecord

    @cached_property
    def settings(self) -> TrainSettings:
        return TrainSettings.taken_from(self.record.settings)

    @property
    def resamples(self) -> int:
        return self.settings.resamples

    @cached_property
    def baselines(self) -> Sequence[Baselines]:
        """Each round's. A run of vox2d 0.1.0 kept none."""
        return STORED_BASELINES.validate_json(self.read(BASELINES)) if BASELINES in self.record.files else []

    def predict(self, volume: Volume, transform: TransformLike | None = None) -> Row:
        """The answer for a scan in memory: `predicted` and, for classes, each `p_CLASS`.

        Args:
            volume: The scan and its region, in the units, channels and orientation of the training scans.
            transform: Your own transform's object, if the run was trained on its images.

        Example:
            >>> import numpy as np
            >>> volume = Volume.from_arrays(np.ones((1, 20, 20, 20)), mask=np.ones((20, 20, 20)))
            >>> answer = open_run("runs/hilbert").predict(volume)
        """
        model = self._default_model if transform is None else self._model(transform)
        return self.target.prediction(model.answers([model.reader.inputs(volume)])[0])

    def module(self, transform: TransformLike | None = None) -> "RunModule":  # noqa: UP037
        """The run as a torch.nn.Module from cubes to answers, on the CPU and in evaluation mode.

        Its `inputs(volume)` gives a batch of one, and `described` says what each input is.

        Args:
            transform: Your own transform's object, if the run was trained on its images.

        Example:
            >>> import torch
            >>> module = open_run("runs/hilbert").module()
            >>> module(*(torch.ones(3, *shape) for shape in module.shapes.values())).shape
            torch.Size([3, 2])
        """
        require("timm", "train", "A run's model")
        from vox2d.models.module import RunModule

        return RunModule(self, transform)

    @cached_property
    def _default_model(self) -> Model:
        return self._model(None)

    def _model(self, transform: TransformLike | None) -> Model:
        require("timm", "train", "A run's model")
        from vox2d.models.model import Model

        return Model(self, transform).on_device()


def open_run(path: Location) -> Run:
    """Open a finished run.

    Args:
        path: A folder, or a URL such as s3:// or https://. That of a study or a sweep gives its chosen run.

    Example:
        >>> run = open_run("runs/hilbert")
        >>> auc, (low, high) = run.metrics["auc"], run.metrics["intervals"]["auc"]
    """
    folder = Folder.at(path)
    if folder.has("study.json") or folder.has("sweep.json"):
        folder = Folder(folder / CHOSEN)
    return Run(folder, RunRecord.read_finished(folder))
