"""From each model's held-out probabilities to predictions.parquet and metrics.json."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from vox2d.dataset.reader import Dataset
from vox2d.dataset.shards import Row
from vox2d.settings import TrainSettings
from vox2d.train import baselines
from vox2d.train.rounds import Round
from vox2d.train.statistics import confusion, scores_with_intervals
from vox2d.volume import Array


def positive_number(classes: list[str], settings: TrainSettings) -> int | None:
    return classes.index(settings.positive) if settings.positive else None


def evaluate(
    dataset: Dataset, settings: TrainSettings, rounds: Sequence[Round], results: Sequence[dict[str, Any]]
) -> tuple[list[Row], dict[str, Any]]:
    rows = np.concatenate([one.test for one in rounds])
    classes, truth, patients = dataset.classes, dataset.labels[rows], dataset.column("patient")[rows]
    positive = positive_number(classes, settings)
    by_size = [baselines.size_only(dataset, one) for one in rounds]
    found = {
        "model": np.concatenate([result["scores"] for result in results]),
        "majority": np.concatenate([baselines.majority(dataset, one) for one in rounds]),
        "size_only": np.concatenate([scores for scores, _ in by_size]),
    }
    scored = {
        n: scores_with_intervals(truth, p, positive, patients, settings.resamples) for n, p in found.items()
    }
    scored["size_only"]["columns"] = [name for _, name in by_size]
    metrics = scored.pop("model") | {
        "baselines": scored,
        "samples": len(rows),
        "patients": len(set(patients)),
        "protocol": _protocol(settings, rounds[0]),
        "classes": classes,
        "positive": settings.positive,
        "confusion": confusion(truth, found["model"]).tolist(),
        "roc": {name: roc_points(truth, scores, positive) for name, scores in found.items()},
        "calibration": _calibration(truth, found["model"], positive),
        "models": [{"epoch": result["epoch"], "history": result["history"]} for result in results],
    }
    models = np.repeat(np.arange(len(rounds)), [len(one.test) for one in rounds]).tolist()
    predictions = dataset.table.select(["key", "case", "patient", "label", "fold"]).take(rows).to_pylist()
    for prediction, model, scores in zip(predictions, models, found["model"], strict=True):
        prediction |= {"model": model} | prediction_columns(classes, scores)
    return sorted(predictions, key=lambda prediction: prediction["key"]), metrics


def prediction_columns(classes: Sequence[str], scores: Array) -> Row:
    chances = {f"p_{name}": float(p) for name, p in zip(classes, scores, strict=True)}
    return {"predicted": classes[int(scores.argmax())], **chances}


def roc_points(truth: Array, scores: Array, positive: int | None) -> list[list[float]] | None:
    """[false positive rates, true positive rates]. With many classes, all their answers are pooled."""
    is_class = truth[:, None] == np.arange(scores.shape[1])
    if positive is not None:
        is_class, scores = is_class[:, positive], scores[:, positive]
    if is_class.all() or not is_class.any():
        return None
    return np.round(roc_curve(is_class.ravel(), scores.ravel())[:2], 4).tolist()


def _calibration(truth: Array, scores: Array, positive: int | None) -> list[list[float]]:
    """[stated probabilities, how often they came true]: of the positive class, or else of the answer."""
    claimed = scores.argmax(axis=1) if positive is None else np.full(len(truth), positive)
    stated, bins = scores[np.arange(len(truth)), claimed].clip(0, 1), int(np.clip(len(truth) // 20, 2, 10))
    observed, mean_stated = calibration_curve(
        truth == claimed, stated, pos_label=True, n_bins=bins, strategy="quantile"
    )
    return [mean_stated.tolist(), observed.tolist()]


def _protocol(settings: TrainSettings, first: Round) -> str:
    locked = f", without folds {list(settings.locked_folds)}" if settings.locked_folds else ""
    held_out = (
        f"{settings.cv}-fold cross-validation" if settings.cv else f"test folds {list(settings.test_folds)}"
    )
    return (
        f"{held_out}{locked}; {'the epoch of least validation loss' if len(first.val) else 'the last epoch'}"
    )
