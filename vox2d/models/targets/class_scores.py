"""Scores and curves of class probabilities."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from vox2d.errors import Vox2dError
from vox2d.grid import Array


def class_scores(
    truth: Array, chances: Array, weights: Array, classes: Sequence[str], positive: int | None
) -> dict[str, Array]:
    """Each score under each column of `weights`; NaN where it is undefined.

    Of three classes or more, each is the positive one in turn. Of two, sensitivity, specificity, PPV and NPV
    need to know which is positive. Recalls never do.
    """
    count, said = len(classes), chances.argmax(axis=1)
    misses, hits = np.split(_totals(truth + count * (truth == said), 2 * count, weights).astype(float), 2)
    actual, called = hits + misses, _totals(said, count, weights).astype(float)
    total, present = actual.sum(axis=0), actual > 0
    rejections = total - actual - called + hits
    several, recall = present.sum(axis=0) > 1, hits / actual

    def of_positive(values: Array) -> Array:
        if positive is not None:
            return values[positive]
        return np.nanmean(np.where(present, values, np.nan), axis=0) if count > 2 else total * np.nan

    ranked = range(count) if positive is None else [positive]
    auc = np.nanmean([_auc(truth == number, chances[:, number], weights) for number in ranked], axis=0)
    squares = (chances**2).sum(axis=1) - 2 * chances[np.arange(len(truth)), truth] + 1
    return {
        "accuracy": hits.sum(axis=0) / total,
        "balanced_accuracy": np.where(several, np.nanmean(recall, axis=0), np.nan),
        "auc": auc,
        "sensitivity": of_positive(recall),
        "specificity": of_positive(rejections / (total - actual)),
        "ppv": of_positive(hits / called),
        "npv": of_positive(rejections / (total - called)),
        "brier": weighted_mean(squares / 2 if count == 2 else squares, weights),
        **{f"recall_{name}": value for name, value in zip(classes, recall, strict=True)},
    }


def weighted_mean(values: Array, weights: Array) -> Array:
    return np.einsum("i,ij->j", values, weights) / weights.sum(axis=0, dtype=float)


def confusion(truth: Array, chances: Array) -> Array:
    count = chances.shape[1]
    return np.bincount(truth * count + chances.argmax(axis=1), minlength=count**2).reshape(count, count)


def _totals(groups: Array, count: int, weights: Array) -> Array:
    """The weight in each of `count` groups. As a sparse product, all resamples take one pass."""
    from scipy.sparse import csc_array

    ones, starts = np.ones(len(groups), weights.dtype), np.arange(len(groups) + 1)
    return csc_array((ones, groups, starts), shape=(count, len(groups))) @ weights


def _auc(is_class: Array, chances: Array, weights: Array) -> Array:
    """The share of pairs in which the sample of the class has the higher chance. A tie counts half."""
    chances = np.ascontiguousarray(chances)  # a column of many is slow to read again and again
    if np.isnan(chances).any():  # a training has diverged
        return np.full(weights.shape[1], np.nan)
    steps = np.append(np.unique(chances[is_class]), np.inf)
    step = np.searchsorted(steps, chances)
    tied = (steps[step] == chances) & ~is_class
    # For each of the class's own chances: the others that do not exceed it, its own samples, and the ties.
    others, own = np.split(_totals(step + len(steps) * is_class, 2 * len(steps), weights), 2)
    for lower, higher in pairwise(others):  # `cumsum` would go down each column, which is slower
        higher += lower
    tied_steps, tied_step = np.unique(step[tied], return_inverse=True)
    ties = _totals(tied_step, len(tied_steps), weights[tied])
    wins = _pairs(own, others) - _pairs(own[tied_steps], ties) / 2
    return wins / (own.sum(axis=0, dtype=float) * others[-1])


def _pairs(first: Array, second: Array) -> Array:
    return np.einsum("ij,ij->j", first, second, dtype=float)


def roc_points(truth: Array, chances: Array, positive: int | None) -> list[list[float]] | None:
    """[false positive rates, true positive rates]. With many classes, all their answers are pooled."""
    is_class = truth[:, None] == np.arange(chances.shape[1])
    if positive is not None:
        is_class, chances = is_class[:, positive], chances[:, positive]
    if is_class.all() or not is_class.any():
        return None
    if not np.isfinite(chances).all():
        raise Vox2dError("some answers are not numbers, so they cannot be scored")
    return np.round(_roc_corners(is_class.ravel(), chances.ravel()), 4).tolist()


def _roc_corners(is_class: Array, chances: Array) -> Array:
    """The points of scikit-learn's `roc_curve`, which takes over a second to import."""
    steps = np.unique(chances)[::-1]
    groups = np.sort(chances[~is_class]), np.sort(chances[is_class])
    reached = np.array([len(own) - np.searchsorted(own, steps) for own in groups])
    is_corner = np.ones(len(steps), bool)
    is_corner[1:-1] = np.diff(reached, 2).any(axis=0)
    return np.pad(reached[:, is_corner], [(0, 0), (1, 0)]) / reached[:, -1:]


def calibration(truth: Array, chances: Array, positive: int | None) -> list[list[float]]:
    """[stated probabilities, how often they came true]: of the positive class, or else of the answer."""
    claimed = chances.argmax(axis=1) if positive is None else np.full(len(truth), positive)
    return binned_means(chances[np.arange(len(truth)), claimed], truth == claimed)


def binned_means(stated: Array, observed: Array) -> list[list[float]]:
    """The means of both, in up to ten equal groups from the lowest stated value to the highest."""
    groups = np.array_split(
        np.argsort(stated, kind="stable"), min(len(stated), np.clip(len(stated) // 20, 2, 10))
    )
    return [[float(values[group].mean()) for group in groups] for values in (stated, observed)]
