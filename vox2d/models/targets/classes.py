"""A target of two or more classes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from vox2d.dataset.reader import Dataset
from vox2d.dataset.table import Row, as_written
from vox2d.errors import Refused, some
from vox2d.grid import Array
from vox2d.models.targets.base import PatientAnswers, Target
from vox2d.models.targets.class_scores import calibration, class_scores, confusion, roc_points
from vox2d.settings import TrainSettings
from vox2d.sources.labels import Spellings, are_measurements, number_in
from vox2d.tensors import Values, namespace

if TYPE_CHECKING:
    from torch import Tensor

_PLAINLY_POSITIVE = {"true", "yes", "+", "positive", "pos", "malignant", "cancer", "hgg", "gbm"}
_NEVER = -50.0  # the output for a class that a linear model has not seen
_NEGATIVE_OF = {"1": ("0", "-1"), "+1": ("0", "-1"), "y": ("n",)}  # beside 2, a 1 says nothing


class Classes(Target):
    main_score, chance = "auc", 0.5
    constant_baseline = "majority"

    kind: str = "classes"
    classes: list[str]
    positive: str | None = None  # of two, the one that sensitivity is about

    @classmethod
    def of(cls, dataset: Dataset, settings: TrainSettings) -> Self:
        cells = {str(cell) for cell in dataset.table[settings.target].to_pylist() if cell is not None}
        if settings.target == "label":
            classes, named = [name for name in dataset.classes if name in cells], dataset.record.positive
        else:
            spellings = Spellings.of(sorted(cells))
            if are_measurements(spellings.classes):
                odd = sorted(name for name in spellings.classes if number_in(name) is None)
                raise Refused(
                    f"{settings.target} holds numbers, but also {some(map(repr, odd))}. "
                    "Write those as numbers or leave them empty, and build again"
                )
            classes, named = sorted(spellings.classes), None
        if len(classes) < 2:
            raise Refused(f"training needs two classes or more, but the dataset has {classes or 'no labels'}")
        if settings.positive and settings.positive not in classes:
            raise Refused(f"--positive must be one of {some(classes)}")
        usual = None
        if len(classes) == 2:
            usual = named if named in classes else _plainly_positive(*classes)
        return cls(column=settings.target, classes=classes, positive=settings.positive or usual)

    @property
    def output_columns(self) -> list[str]:
        return [f"p_{name}" for name in self.classes]

    def truth(self, cells: Sequence[Any]) -> Array:
        texts = [None if cell is None else str(cell) for cell in cells]
        spelt = Spellings.of((text for text in texts if text is not None), self.classes).class_of
        numbers: dict[str | None, int] = {name: number for number, name in enumerate(self.classes)}
        numbers = {text: numbers[name] for text, name in spelt.items() if name in numbers} | numbers
        return np.array([numbers.get(text, np.nan) for text in texts], float)

    def truth_cell(self, truth: float) -> str:
        return self.classes[int(truth)]

    def check_training(self, truth: Array) -> None:
        if absent := [name for number, name in enumerate(self.classes) if number not in truth]:
            raise Refused(f"no training sample of {some(absent)} is left. The dataset needs more patients")

    def loss(self, outputs: Tensor, truth: Tensor, unit: Tensor) -> Tensor:
        return -outputs.log_softmax(dim=1).gather(1, truth.long()[:, None]).sum()

    def answers(self, outputs: Values) -> Values:
        xp = namespace(outputs)
        odds = xp.exp(outputs - xp.max(outputs, axis=1, keepdims=True))
        return odds / xp.sum(odds, axis=1, keepdims=True)

    def evidence(self, outputs: Tensor, answer: Array) -> Tensor:
        return outputs[:, int(answer.argmax())] - outputs.mean(dim=1)

    def validation(self, truth: Array, answers: Array) -> dict[str, float]:
        right = np.nan_to_num(answers)[np.arange(len(truth)), truth.astype(int)]
        scores = self.scores(truth, answers)
        shown = {
            f"val_{name}": float(scores[name]) for name in ("accuracy", "auc") if not np.isnan(scores[name])
        }
        return {"val_loss": float(-np.log(right.clip(1e-12)).mean()), **shown}

    def prediction(self, answer: Array) -> Row:
        chances = dict(zip(self.output_columns, answer.tolist(), strict=True))
        return {"predicted": self.classes[int(answer.argmax())], **chances}

    def weighted_scores(self, truth: Array, answers: Array, weights: Array) -> dict[str, Array]:
        return class_scores(truth.astype(int), answers, weights, self.classes, self._positive_number)

    def by_patient(self, truth: Array, answers: Array, rows_of: Sequence[Array]) -> PatientAnswers:
        mixed, positive = [np.ptp(truth[rows]) > 0 for rows in rows_of], self._positive_number
        if any(mixed) and positive is not None and len(self.classes) == 2:
            return PatientAnswers(
                np.array([positive if positive in truth[rows] else 1 - positive for rows in rows_of]),
                np.array([answers[rows[answers[rows, positive].argmax()]] for rows in rows_of]),
                f"A patient is {self.positive} if any sample is, and gets their highest probability.",
            )
        alike = [rows for rows, is_mixed in zip(rows_of, mixed, strict=True) if not is_mixed]
        method = "A patient's answers are averaged."
        if any(mixed):
            method += f" Those with samples of several classes are left out: {sum(mixed):,}."
        means = np.array([answers[rows].mean(axis=0) for rows in alike])
        return PatientAnswers(np.array([truth[rows[0]] for rows in alike]), means, method)

    def figures(self, truth: Array, answers: dict[str, Array]) -> dict[str, Any]:
        # With two classes either serves for the curves, which only mirror each other.
        shown = 1 if self.positive is None and len(self.classes) == 2 else self._positive_number
        truth = truth.astype(int)
        return {
            "classes": self.classes,
            "positive": self.positive,
            "confusion": confusion(truth, answers["model"]).tolist(),
            "roc": {name: roc_points(truth, own, shown) for name, own in answers.items()},
            "calibration": calibration(truth, answers["model"], shown),
        }

    def worst_mistakes(self, predictions: Sequence[Row]) -> list[Row]:
        wrong = [row for row in predictions if row["predicted"] != row["label"]]
        return [
            {
                "Id": as_written(row["key"]),
                "Label": row["label"],
                "Predicted": row["predicted"],
                "With probability": row[f"p_{row['predicted']}"],
            }
            for row in sorted(wrong, key=lambda row: row[f"p_{row['label']}"])
        ]

    def constant_answer(self, truth: Array) -> Array:
        return np.eye(len(self.classes))[np.bincount(truth.astype(int)).argmax()]

    def fit_linear(self, features: Array, truth: Array, penalty: float) -> tuple[Array, Array]:
        from sklearn.linear_model import LogisticRegression

        weights, bias = np.zeros((features.shape[1], len(self.classes))), np.full(len(self.classes), _NEVER)
        bias[seen := np.unique(truth).astype(int)] = 0
        if len(seen) > 1:
            model = LogisticRegression(alpha=penalty, max_iter=1000).fit(features, truth.astype(int))
            fitted = seen[-len(model.coef_) :]  # of two classes, it has weights only for the second
            weights[:, fitted], bias[fitted] = model.coef_.T, model.intercept_
        return weights, bias

    @property
    def _positive_number(self) -> int | None:
        return None if self.positive is None else self.classes.index(self.positive)


def _plainly_positive(first: str, second: str) -> str | None:
    found = [
        name
        for name, other in ((first, second), (second, first))
        if name.casefold() in _PLAINLY_POSITIVE or other.casefold() in _NEGATIVE_OF.get(name.casefold(), ())
    ]
    return found[0] if len(found) == 1 else None
