"""What a network predicts. Everything that differs between classes and a number is asked of the target.

The truth is one float for each sample, NaN where it is unknown. A model's answers are (samples, outputs).
"""

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from vox2d.dataset.reader import Dataset
from vox2d.dataset.table import Row
from vox2d.grid import Array
from vox2d.records import Record
from vox2d.settings import TrainSettings
from vox2d.tensors import Values

if TYPE_CHECKING:
    from torch import Tensor


class PatientAnswers(NamedTuple):
    truth: Array
    answers: Array
    method: str


def undefined_as_nan() -> warnings.catch_warnings:
    """A resample may lack a class, and NumPy would warn of every such score."""
    return warnings.catch_warnings(action="ignore", category=RuntimeWarning)


class Target(Record):
    main_score: ClassVar[str]  # by which models are ranked
    chance: ClassVar[float]  # that score, for a model that knows nothing
    constant_baseline: ClassVar[str]  # the name of the answer that ignores the scan

    kind: str
    column: str

    @classmethod
    @abstractmethod
    def of(cls, dataset: Dataset, settings: TrainSettings) -> Self | None:
        """The target for the column that the settings name, or None if that is of another kind."""

    @property
    @abstractmethod
    def output_columns(self) -> list[str]:
        """The name of each of the network's outputs, in tables of predictions."""

    @abstractmethod
    def truth(self, cells: Sequence[Any]) -> Array: ...

    @abstractmethod
    def truth_cell(self, truth: float) -> Any:
        """One truth as tables of predictions show it."""

    def check_training(self, truth: Array) -> None:
        """Refuse training samples from which it cannot be learned."""

    def scaling(self, truth: Array) -> tuple[float, float]:
        """An offset and a unit for the network's outputs, from the training samples."""
        return 0.0, 1.0

    @abstractmethod
    def loss(self, outputs: Tensor, truth: Tensor, unit: Tensor) -> Tensor:
        """Summed over a batch."""

    @abstractmethod
    def answers(self, outputs: Values) -> Values: ...

    @abstractmethod
    def evidence(self, outputs: Tensor, answer: Array) -> Tensor:
        """For each sample, the quantity that a heat map explains."""

    @abstractmethod
    def validation(self, truth: Array, answers: Array) -> dict[str, float]:
        """What an epoch's log line shows. The least `val_loss` picks the epoch."""

    @abstractmethod
    def prediction(self, answer: Array) -> Row:
        """One sample's columns: `predicted`, and the outputs."""

    def scores(self, truth: Array, answers: Array) -> dict[str, float]:
        """NaN where one is undefined."""
        with undefined_as_nan():
            found = self.weighted_scores(truth, answers, np.ones((len(truth), 1)))
        return {name: float(values[0]) for name, values in found.items()}

    @abstractmethod
    def weighted_scores(self, truth: Array, answers: Array, weights: Array) -> dict[str, Array]:
        """Each score under each column of (samples, resamples) weights."""

    @abstractmethod
    def by_patient(self, truth: Array, answers: Array, rows_of: Sequence[Array]) -> PatientAnswers:
        """One truth and one answer for each patient, from each one's rows."""

    @abstractmethod
    def figures(self, truth: Array, answers: dict[str, Array]) -> dict[str, Any]:
        """Further fields of the metrics, from the answers of the "model" and of each baseline."""

    @abstractmethod
    def worst_mistakes(self, predictions: Sequence[Row]) -> list[Row]:
        """The rows of a page's table, the worst first."""

    @abstractmethod
    def constant_answer(self, truth: Array) -> Array: ...

    @abstractmethod
    def fit_linear(self, features: Array, truth: Array, penalty: float) -> tuple[Array, Array]:
        """The (features, outputs) weights and the bias of a linear model with this L2 penalty."""
