"""Intervals that resample patients, since one patient's samples are not independent."""

from collections.abc import Callable, Mapping

import numpy as np

from vox2d.grid import Array
from vox2d.models.metrics import McNemar, Scores, defined
from vox2d.models.targets import Target
from vox2d.models.targets.base import undefined_as_nan

WEIGHTS_AT_ONCE = 1 << 24

Statistics = Mapping[str, Mapping[str, Array]]  # the scores of each of several things, in each resample


def with_intervals(
    statistics: Callable[[Array], Statistics], patients: Array, resamples: int
) -> dict[str, Scores]:
    """What `statistics` gives for all rows, with 95% bootstrap intervals. All share the same resamples.

    It is given (samples, resamples) weights: how often each sample's patient was drawn.
    """
    names, patient_of = np.unique(patients, return_inverse=True)
    count, random, drawn = len(names), np.random.default_rng(0), []
    at_once = max(1, WEIGHTS_AT_ONCE // len(patients))
    with undefined_as_nan():
        values = statistics(np.ones((len(patients), 1)))
        for start in range(0, resamples, at_once):
            times = np.empty((min(at_once, resamples - start), count), np.float32)
            for resample in times:
                resample[:] = np.bincount(random.integers(count, size=count), minlength=count)
            found = statistics(times.T.take(patient_of, axis=0))
            drawn.append([own for scores in found.values() for own in scores.values()])
        bounds = np.nanpercentile(np.hstack(drawn), [2.5, 97.5], axis=1).T
    intervals = (bound.tolist() if count > 1 and np.isfinite(bound).all() else None for bound in bounds)
    return {
        name: Scores(
            intervals={score: next(intervals) for score in scores},
            **defined({score: own[0] for score, own in scores.items()}),
        )
        for name, scores in values.items()
    }


def difference(first: Mapping[str, Array], second: Mapping[str, Array]) -> dict[str, Array]:
    return {score: value - second[score] for score, value in first.items()}


def leads_over(
    target: Target, truth: Array, first: Array, others: Mapping[str, Array], patients: Array, resamples: int
) -> dict[str, Scores]:
    """The scores of some answers minus those of each of some others, with paired intervals."""

    def statistics(weights: Array) -> Statistics:
        own = target.weighted_scores(truth, first, weights)
        return {
            name: difference(own, target.weighted_scores(truth, other, weights))
            for name, other in others.items()
        }

    return with_intervals(statistics, patients, resamples)


def mcnemar(first_right: Array, second_right: Array) -> McNemar:
    from scipy import stats

    only_first = int((first_right & ~second_right).sum())
    only_second = int((second_right & ~first_right).sum())
    p = stats.binomtest(only_first, only_first + only_second).pvalue if only_first + only_second else 1
    return McNemar(only_first_right=only_first, only_second_right=only_second, p=float(p))
