import numpy as np
import pytest
from sklearn import metrics

from vox2d.errors import Vox2dError
from vox2d.evaluate.scoring import Scorer
from vox2d.evaluate.statistics import mcnemar, with_intervals
from vox2d.models.targets import Classes, Number
from vox2d.models.targets.class_scores import roc_points

TWO = Classes(column="label", classes=["a", "b"], positive="b")


def scores_with_intervals(target, truth, answers, patients, resamples):
    def statistics(weights):
        return {"": target.weighted_scores(truth, answers, weights)}

    return with_intervals(statistics, patients, resamples)[""]


def scores(truth, chances, positive):
    target = Classes(column="label", classes=list("abc")[: chances.shape[1]], positive=positive)
    return list(target.scores(truth, chances).values())


def test_scores_equal_scikit_learns():
    random = np.random.default_rng(0)
    truth, p = random.integers(0, 3, 200), random.dirichlet([1, 1, 1], 200)
    expected = [f(truth, p.argmax(axis=1)) for f in (metrics.accuracy_score, metrics.balanced_accuracy_score)]
    assert scores(truth, p, None)[:3] == pytest.approx(
        [*expected, metrics.roc_auc_score(truth, p, multi_class="ovr")]
    )
    truth, p = truth % 2, random.dirichlet([1, 1], 200)
    recalls = metrics.recall_score(truth, p.argmax(axis=1), average=None)
    precisions = metrics.precision_score(truth, p.argmax(axis=1), average=None)
    brier = metrics.brier_score_loss(truth, p[:, 1])
    assert scores(truth, p, "a")[2:] == pytest.approx(
        [metrics.roc_auc_score(truth, p[:, 1]), *recalls, *precisions, brier, *recalls]
    )
    assert scores(truth, p.round(1), "b")[2] == pytest.approx(metrics.roc_auc_score(truth, p.round(1)[:, 1]))


@pytest.mark.parametrize(("classes", "positive", "digits"), [(2, 1, 0), (2, 0, 1), (2, 1, 9), (3, None, 2)])
def test_the_roc_curve_equals_scikit_learns(classes, positive, digits):
    random = np.random.default_rng(0)
    truth, p = random.integers(0, classes, 200), random.dirichlet([1] * classes, 200).round(digits)
    shown = slice(None) if positive is None else positive
    expected = metrics.roc_curve(np.eye(classes)[truth][:, shown].ravel(), p[:, shown].ravel())
    assert roc_points(truth, p, positive) == np.round(expected[:2], 4).tolist()


def test_answers_that_are_not_numbers_have_no_curve():
    with pytest.raises(Vox2dError, match="not numbers"):
        roc_points(np.array([0, 1]), np.array([[0.5, 0.5], [np.nan, np.nan]]), 1)


def test_repeating_a_patients_sample_does_not_narrow_the_interval():
    random = np.random.default_rng(0)
    truth, p, patients = random.integers(0, 2, 40), random.dirichlet([1, 1], 40), np.arange(40)
    once, tenfold = (
        scores_with_intervals(TWO, truth.repeat(n), p.repeat(n, 0), patients.repeat(n), 200).plain()
        for n in (1, 10)
    )
    low, high = once["intervals"]["accuracy"]
    assert tenfold["intervals"]["accuracy"] == [low, high] and 0.25 < high - low < 0.36


def test_what_is_undefined_is_none():
    found = scores_with_intervals(
        TWO, np.array([1, 1]), np.array([[0.2, 0.8], [0.6, 0.4]]), np.array([0, 0]), 20
    ).plain()
    assert (found["accuracy"], found["auc"], found["intervals"]["accuracy"]) == (0.5, None, None)


def test_mcnemar():
    first = np.array([True] * 9 + [False] + [True] * 20)
    second = np.array([False] * 9 + [True] * 21)
    assert mcnemar(first, second).p == pytest.approx(2 * 11 / 1024) and mcnemar(first, first).p == 1


@pytest.mark.parametrize("classes", ["ab", "abc", None])
def test_a_weight_counts_as_that_many_copies(classes):
    random = np.random.default_rng(0)
    weights = random.integers(0, 4, (60, 5))
    if classes:
        target = Classes(column="label", classes=list(classes), positive="a" if classes == "ab" else None)
        truth, answers = (
            random.integers(0, len(classes), 60),
            random.dirichlet([1] * len(classes), 60).round(1),
        )
    else:
        target, truth, answers = Number(column="age"), random.normal(size=60), random.normal(size=(60, 1))
    found = target.weighted_scores(truth, answers, weights.astype(np.float32))
    for number, times in enumerate(weights.T):
        copied = target.scores(truth.repeat(times), answers.repeat(times, axis=0))
        assert {name: own[number] for name, own in found.items()} == pytest.approx(copied, abs=1e-6)


def test_scores_by_patient_fold_and_site():
    truth, chances = np.array([0, 1, 0, 0, 1, 1.0]), np.array([0.1, 0.4, 0.2, 0.3, 0.9, 0.6])
    rows = [{"patient": n // 2, "fold": n // 4, "hospital": "AB"[n % 2]} for n in range(6)]
    found = Scorer(TWO, rows, truth, 20).metrics([np.column_stack([1 - chances, chances])], {}, protocol="")
    assert (found.by_patient.samples, found.by_patient.value("sensitivity")) == (3, 0.5)
    assert {name: own.value("accuracy") for name, own in found.by_fold.items()} == {"0": 0.75, "1": 1}
    assert {name: own.value("accuracy") for name, own in found.by_site.items()} == {"A": 1, "B": 2 / 3}
