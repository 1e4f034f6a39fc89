"""A numeric target, such as an age or a mean rating."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from vox2d.dataset.reader import Dataset
from vox2d.dataset.table import Row, as_written
from vox2d.errors import Refused
from vox2d.formats.tables import is_blank
from vox2d.grid import Array
from vox2d.models.targets.base import PatientAnswers, Target
from vox2d.models.targets.class_scores import binned_means, weighted_mean
from vox2d.settings import TrainSettings
from vox2d.sources.labels import number_in
from vox2d.tensors import Values

if TYPE_CHECKING:
    from torch import Tensor


def are_numbers(cells: set[str]) -> bool:
    """Whether they are only numbers, and more than two different ones."""
    numbers = {number_in(cell) for cell in cells if not is_blank(cell)}
    return None not in numbers and len(numbers) > 2


class Number(Target):
    main_score, chance = "r2", 0.0
    constant_baseline = "mean"

    kind: str = "number"

    @classmethod
    def of(cls, dataset: Dataset, settings: TrainSettings) -> Self | None:
        """Any column but `label` that holds numbers."""
        cells = {str(cell) for cell in dataset.table[settings.target].to_pylist() if cell is not None}
        if settings.target == "label" or not are_numbers(cells):
            return None
        if settings.balance or settings.positive:
            raise Refused(f"--balance and --positive are for classes, but {settings.target} holds numbers")
        return cls(column=settings.target)

    @property
    def output_columns(self) -> list[str]:
        return ["predicted"]

    def truth(self, cells: Sequence[Any]) -> Array:
        return np.array([number_in(str(cell)) for cell in cells], float)

    def truth_cell(self, truth: float) -> float:
        return float(truth)

    def scaling(self, truth: Array) -> tuple[float, float]:
        return float(truth.mean()), float(truth.std()) or 1.0

    def loss(self, outputs: Tensor, truth: Tensor, unit: Tensor) -> Tensor:
        return ((outputs[:, 0] - truth) / unit).square().sum()

    def answers(self, outputs: Values) -> Values:
        return outputs

    def evidence(self, outputs: Tensor, answer: Array) -> Tensor:
        return outputs[:, 0]

    def validation(self, truth: Array, answers: Array) -> dict[str, float]:
        errors = np.nan_to_num(answers[:, 0] - truth, nan=1e30)
        return {
            "val_loss": float(np.mean(errors**2) / (truth.var() or 1)),
            "val_mae": float(np.abs(errors).mean()),
        }

    def prediction(self, answer: Array) -> Row:
        return {"predicted": float(answer[0])}

    def weighted_scores(self, truth: Array, answers: Array, weights: Array) -> dict[str, Array]:
        errors, offsets = answers[:, 0] - truth, truth - truth[0]
        squared, spread = weighted_mean(errors**2, weights), weighted_mean(offsets**2, weights)
        variance = spread - weighted_mean(offsets, weights) ** 2
        r2 = np.where(variance > 1e-9 * spread, 1 - squared / variance, np.nan)
        return {"mae": weighted_mean(np.abs(errors), weights), "rmse": squared**0.5, "r2": r2}

    def by_patient(self, truth: Array, answers: Array, rows_of: Sequence[Array]) -> PatientAnswers:
        truths, means = (np.array([own[rows].mean(axis=0) for rows in rows_of]) for own in (truth, answers))
        return PatientAnswers(truths, means, "A patient's true values and answers are averaged.")

    def figures(self, truth: Array, answers: dict[str, Array]) -> dict[str, Any]:
        return {"calibration": binned_means(answers["model"][:, 0], truth)}

    def worst_mistakes(self, predictions: Sequence[Row]) -> list[Row]:
        worst = sorted(predictions, key=lambda row: -abs(row["predicted"] - row["label"]))
        return [
            {"Id": as_written(row["key"]), "True": row["label"], "Predicted": row["predicted"]}
            for row in worst
        ]

    def constant_answer(self, truth: Array) -> Array:
        return truth.mean(keepdims=True)

    def fit_linear(self, features: Array, truth: Array, penalty: float) -> tuple[Array, Array]:
        from sklearn.linear_model import Ridge

        model = Ridge(penalty).fit(features, truth)
        return model.coef_[:, None], np.array([model.intercept_])
