"""Do two runs differ? Paired tests on the samples that both held out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vox2d.errors import Refused
from vox2d.report.page import page_url
from vox2d.report.run import comparison_page
from vox2d.report.scores import comparison_text
from vox2d.storage import Location, write
from vox2d.train.evaluation import positive_number
from vox2d.train.run import open_run
from vox2d.train.statistics import SCORES, mcnemar, scores, with_intervals
from vox2d.volume import Array


@dataclass(frozen=True)
class Comparison:
    metrics: dict[str, dict[str, Any]]  # of both runs, by name
    difference: dict[str, Any]  # the first minus the second, with paired intervals
    mcnemar: dict[str, Any]
    page: str

    def __str__(self) -> str:
        return f"{comparison_text(self.metrics, self.difference, self.mcnemar)}\nReport: {self.page}"


def compare_runs(first: Location, second: Location, out: Location | None = None) -> Comparison:
    """McNemar's test and paired intervals. The page goes to `out`, or into the first run."""
    one, other = open_run(first), open_run(second)
    shared = ["key", "patient", "label"]
    if (
        one.predictions.select(shared) != other.predictions.select(shared)
        or one.record.classes != other.record.classes
    ):
        raise Refused(
            f"the runs held out different samples ({len(one.predictions)} and {len(other.predictions)}). "
            "Train both on one dataset with the same folds"
        )
    classes, settings = one.record.classes, one.record.settings
    truth = np.array([classes.index(label) for label in one.predictions["label"].to_pylist()])
    a, b = (np.column_stack([run.predictions[f"p_{name}"] for name in classes]) for run in (one, other))
    positive = positive_number(classes, settings)

    def difference(rows: Array) -> list[float]:
        return np.subtract(
            scores(truth[rows], a[rows], positive), scores(truth[rows], b[rows], positive)
        ).tolist()

    names = [run.folder.url.rpartition("/")[2] for run in (one, other)]
    names = names if names[0] != names[1] else ["first", "second"]
    comparison = Comparison(
        dict(zip(names, (one.metrics, other.metrics), strict=True)),
        with_intervals(
            SCORES, difference, np.array(one.predictions["patient"].to_pylist()), settings.resamples
        ),
        mcnemar(a.argmax(axis=1) == truth, b.argmax(axis=1) == truth),
        page_url(out) if out else one.folder / f"compare-{names[1]}.html",
    )
    rows = {name: run.predictions.to_pylist() for name, run in zip(names, (one, other), strict=True)}
    write(
        comparison.page, comparison_page(comparison.metrics, rows, comparison.difference, comparison.mcnemar)
    )
    return comparison
