"""The pages of a run, a sweep and a comparison."""

from collections.abc import Mapping, Sequence
from typing import Any

from vox2d.dataset.shards import Row
from vox2d.report import scores
from vox2d.report.charts import Chart, chart
from vox2d.report.page import render
from vox2d.report.scores import Metrics
from vox2d.settings import TrainSettings

MISTAKES = 12


def run_page(settings: TrainSettings, metrics: Metrics, predictions: Sequence[Row]) -> bytes:
    """It pictures no sample: a run may go to people who must not see the scans."""
    title = f"{settings.model} on {settings.transform} images"
    return _page(title, {"model": metrics}, {"model": predictions}, settings=settings)


def sweep_page(results: Metrics, predictions: Sequence[Row]) -> bytes:
    grid = {
        "tables": scores.grid_tables(results),
        "best": scores.best_cell(results),
        "method": scores.method(results["optimistic"]),
    }
    name = "chosen setting"
    return _page("Sweep", {name: results["chosen"]}, {name: predictions}, grid=grid)


def comparison_page(
    models: Mapping[str, Metrics],
    predictions: Mapping[str, Sequence[Row]],
    difference: Metrics,
    test: Metrics,
) -> bytes:
    names = list(models)
    return _page(
        " against ".join(names), models, predictions, difference, test=scores.mcnemar_text(names, test)
    )


def _page(
    title: str,
    models: Mapping[str, Metrics],
    predictions: Mapping[str, Sequence[Row]],
    difference: Metrics | None = None,
    **more: Any,
) -> bytes:
    first = next(iter(models.values()))
    mistakes = {
        name: [
            [row["key"], row["label"], row["predicted"], row[f"p_{row['predicted']}"]] for row in _worst(rows)
        ]
        for name, rows in predictions.items()
    }
    confusions = {
        name: [[label, *counts] for label, counts in zip(own["classes"], own["confusion"], strict=True)]
        for name, own in models.items()
    }
    return render(
        "run.html",
        title=title,
        method=scores.method(first),
        cautions=[] if difference else list(scores.cautions(first)),
        table=scores.scores_table(models, difference),
        charts=_charts(models),
        classes=first["classes"],
        confusions=confusions,
        mistakes=mistakes,
        **more,
    )


def _worst(predictions: Sequence[Row]) -> list[Row]:
    wrong = [row for row in predictions if row["predicted"] != row["label"]]
    return sorted(wrong, key=lambda row: row[f"p_{row['label']}"])[:MISTAKES]


def _charts(models: Mapping[str, Metrics]) -> list[Chart]:
    first = next(iter(models.values()))
    losses = {}
    for name, own in models.items():
        histories = [model["history"] for model in own["models"]]
        for key, what in (("loss", "training"), ("val_loss", "validation")):
            if kept := [history for history in histories if key in history[0]]:
                means = [
                    sum(epoch[key] for epoch in epochs) / len(kept) for epochs in zip(*kept, strict=True)
                ]
                losses[f"{name}, {what}"] = (range(1, len(means) + 1), means)
    curves = {name: own["roc"]["model"] for name, own in models.items()}
    curves |= {name.replace("_", " "): first["roc"][name] for name in first["baselines"]}
    calibration = {name: own["calibration"] for name, own in models.items()}
    return [
        chart("Learning curves", "epoch", "loss, mean over models", losses),
        chart(
            "ROC", "false positive rate", "true positive rate", {n: c for n, c in curves.items() if c}, True
        ),
        chart("Calibration", "stated probability", "share that came true", calibration, True),
    ]
