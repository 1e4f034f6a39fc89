import numpy as np
import pytest
from sklearn import metrics

from vox2d.train.statistics import mcnemar, scores, scores_with_intervals


def test_scores_equal_scikit_learns():
    random = np.random.default_rng(0)
    truth, p = random.integers(0, 3, 200), random.dirichlet([1, 1, 1], 200)
    expected = [f(truth, p.argmax(axis=1)) for f in (metrics.accuracy_score, metrics.balanced_accuracy_score)]
    assert scores(truth, p, None)[:3] == pytest.approx(
        [*expected, metrics.roc_auc_score(truth, p, multi_class="ovr")]
    )
    truth, p = truth % 2, random.dirichlet([1, 1], 200)
    recalls = metrics.recall_score(truth, p.argmax(axis=1), average=None)
    assert scores(truth, p, 0)[2:] == pytest.approx([metrics.roc_auc_score(truth, p[:, 1]), *recalls])


def test_repeating_a_patients_sample_does_not_narrow_the_interval():
    random = np.random.default_rng(0)
    truth, p, patients = random.integers(0, 2, 40), random.dirichlet([1, 1], 40), np.arange(40)
    once, tenfold = (
        scores_with_intervals(truth.repeat(n), p.repeat(n, 0), 1, patients.repeat(n), 200) for n in (1, 10)
    )
    low, high = once["intervals"]["accuracy"]
    assert tenfold["intervals"]["accuracy"] == [low, high] and 0.25 < high - low < 0.36


def test_what_is_undefined_is_none():
    found = scores_with_intervals(
        np.array([1, 1]), np.array([[0.2, 0.8], [0.6, 0.4]]), 1, np.array([0, 0]), 20
    )
    assert (found["accuracy"], found["auc"], found["intervals"]["accuracy"]) == (0.5, None, None)


def test_mcnemar():
    first = np.array([True] * 9 + [False] + [True] * 20)
    second = np.array([False] * 9 + [True] * 21)
    assert mcnemar(first, second)["p"] == pytest.approx(2 * 11 / 1024) and mcnemar(first, first)["p"] == 1
