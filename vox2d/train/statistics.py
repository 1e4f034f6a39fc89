"""Scores, and intervals that resample patients, since one patient's samples are not independent."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sklearn
from scipy import stats
from sklearn.metrics import confusion_matrix, roc_auc_score

from vox2d.volume import Array

SCORES = ("accuracy", "balanced_accuracy", "auc", "sensitivity", "specificity")


def scores(truth: Array, probabilities: Array, positive: int | None) -> list[float]:
    """SCORES, NaN where one is undefined. Without a `positive` class, each class is that in turn."""
    matrix = confusion(truth, probabilities)
    actual, hits = matrix.sum(axis=1), matrix.diagonal()
    others = len(truth) - actual
    with np.errstate(invalid="ignore"):
        sensitivity, specificity = hits / actual, 1 - (matrix.sum(axis=0) - hits) / others
    present = np.flatnonzero(actual)
    classes = present if positive is None else [positive]
    auc = balanced = np.nan
    if len(present) > 1:
        auc = np.mean([roc_auc_score(truth == c, probabilities[:, c]) for c in classes])
        balanced = sensitivity[present].mean()
    return [hits.sum() / len(truth), balanced, auc, sensitivity[classes].mean(), specificity[classes].mean()]


def confusion(truth: Array, probabilities: Array) -> Array:
    return confusion_matrix(truth, probabilities.argmax(axis=1), labels=np.arange(probabilities.shape[1]))


def with_intervals(
    names: Sequence[str], statistic: Callable[[Array], Sequence[float]], patients: Array, resamples: int
) -> dict[str, Any]:
    """What `statistic` gives for all rows, and under "intervals" its 95% bootstrap intervals."""
    order = np.argsort(patients, kind="stable")
    rows_of = np.split(order, np.unique(patients[order], return_index=True)[1][1:])
    bounds = np.full((len(names), 2), np.nan)
    with (
        warnings.catch_warnings(),
        sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
    ):
        warnings.simplefilter("ignore")  # a resample may lack a class, and is then left out of that score
        values = statistic(order)
        if len(rows_of) > 1:
            drawn = stats.bootstrap(
                [np.arange(len(rows_of))],
                lambda chosen: np.array(statistic(np.concatenate([rows_of[i] for i in chosen]))),
                n_resamples=resamples,
                vectorized=False,
                method="percentile",
                rng=0,
            )
            bounds = np.nanpercentile(drawn.bootstrap_distribution, [2.5, 97.5], axis=-1).T
    result: dict[str, Any] = {
        n: float(v) if np.isfinite(v) else None for n, v in zip(names, values, strict=True)
    }
    intervals = {n: b.tolist() if np.isfinite(b).all() else None for n, b in zip(names, bounds, strict=True)}
    return result | {"intervals": intervals}


def scores_with_intervals(
    truth: Array, probabilities: Array, positive: int | None, patients: Array, resamples: int
) -> dict[str, Any]:
    return with_intervals(
        SCORES, lambda rows: scores(truth[rows], probabilities[rows], positive), patients, resamples
    )


def mcnemar(first_right: Array, second_right: Array) -> dict[str, Any]:
    """The exact test, on the samples that just one of two models gets right."""
    only_first = int((first_right & ~second_right).sum())
    only_second = int((second_right & ~first_right).sum())
    p = stats.binomtest(only_first, only_first + only_second).pvalue if only_first + only_second else 1
    return {"only_first_right": only_first, "only_second_right": only_second, "p": float(p)}
