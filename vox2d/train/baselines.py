"""What can be scored without looking at an image. Both are fitted on a round's training samples only."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from vox2d.dataset.reader import Dataset
from vox2d.train.rounds import Round
from vox2d.volume import Array


def majority(dataset: Dataset, rows: Round) -> Array:
    commonest = np.bincount(dataset.labels[rows.train]).argmax()
    return np.eye(len(dataset.classes))[np.full(len(rows.test), commonest)]


def size_only(dataset: Dataset, rows: Round) -> tuple[Array, str]:
    """A logistic regression on volume or on diameter, whichever fits better, and that column's name."""
    fits, truth = {}, dataset.labels[rows.train]
    for name in ("volume_mm3", "diameter_mm"):
        sizes = np.log1p(dataset.column(name))[:, None]
        # Stretched, so that the regression's penalty hardly weakens the baseline.
        sizes = 10 * StandardScaler().fit(sizes[rows.train]).transform(sizes)
        model = LogisticRegression().fit(sizes[rows.train], truth)
        fits[name] = (
            log_loss(truth, model.predict_proba(sizes[rows.train])),
            model.predict_proba(sizes[rows.test]),
        )
    best = min(fits, key=lambda name: fits[name][0])
    return fits[best][1], best
