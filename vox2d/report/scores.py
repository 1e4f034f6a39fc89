"""Scores as tables, for the terminal and the pages alike. A score never appears without its baselines."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from vox2d.errors import counted

Metrics = Mapping[str, Any]
Table = list[list[str]]  # the first row is the header

FEW_PATIENTS = 30
_TITLES = {
    "accuracy": "Accuracy %",
    "balanced_accuracy": "Balanced accuracy %",
    "auc": "AUC",
    "sensitivity": "Sensitivity %",
    "specificity": "Specificity %",
}


def scores_table(models: Mapping[str, Metrics], difference: Metrics | None = None) -> Table:
    baselines = next(iter(models.values()))["baselines"]
    rows = [*models.items(), *((name.replace("_", " "), scores) for name, scores in baselines.items())]
    rows += [("difference", difference)] if difference else []
    return [
        ["", *_TITLES.values()],
        *([name, *(_cell(own, score) for score in _TITLES)] for name, own in rows),
    ]


def _cell(metrics: Metrics, name: str) -> str:
    def number(value: float) -> str:
        return f"{value:.3f}" if name == "auc" else f"{100 * value:.1f}"

    if metrics[name] is None:
        return "-"
    interval = metrics["intervals"][name]
    return number(metrics[name]) + (f" ({number(interval[0])}, {number(interval[1])})" if interval else "")


def method(metrics: Metrics) -> str:
    positive = f"Positive class: {metrics['positive']}." if metrics["positive"] else "Classes are averaged."
    return (
        f"{counted(metrics['samples'], 'held-out sample')} of {counted(metrics['patients'], 'patient')}; "
        f"{metrics['protocol']}. 95% intervals resample patients. {positive}"
    )


def cautions(metrics: Metrics) -> Iterator[str]:
    if metrics["patients"] < FEW_PATIENTS:
        yield "With so few held-out patients, scores and intervals alike mean little."
    bar = max(baseline["accuracy"] for baseline in metrics["baselines"].values())
    if (metrics["intervals"]["accuracy"] or [0])[0] <= bar:
        yield "The accuracy's interval does not clear the better baseline."


def scores_text(metrics: Metrics) -> str:
    return "\n".join([method(metrics), _text(scores_table({"model": metrics})), *cautions(metrics)])


def mcnemar_text(names: Sequence[str], test: Metrics) -> str:
    return (
        f"McNemar's exact test: only {names[0]} is right on {test['only_first_right']:,} samples, "
        f"only {names[1]} on {test['only_second_right']:,}; p = {test['p']:.3g}. "
        f"It counts samples as independent; the intervals of {names[0]} minus {names[1]} do not."
    )


def comparison_text(models: Mapping[str, Metrics], difference: Metrics, test: Metrics) -> str:
    first = next(iter(models.values()))
    return "\n".join(
        [method(first), _text(scores_table(models, difference)), mcnemar_text(list(models), test)]
    )


def grid_tables(results: Metrics) -> dict[str, Table]:
    """Accuracies as in the 3t2FTS paper: a table for each normalisation, and the last axis across."""
    *down, last = results["grid"]
    tables: dict[str, Table] = {}
    accuracies = iter(results["accuracies"])
    for values in product(*(results["grid"][name] for name in down)):
        cell = dict(zip(down, map(str, values), strict=True))
        title = "Accuracy %" + (f" with normalize={cell.pop('normalize')}" if "normalize" in cell else "")
        table = tables.setdefault(title, [[*cell, *(f"{last}={value}" for value in results["grid"][last])]])
        found = [next(accuracies) for _ in results["grid"][last]]
        table.append([*cell.values(), *("diverged" if a is None else f"{100 * a:.2f}" for a in found)])
    return tables


def best_cell(results: Metrics) -> str:
    cell = ", ".join(f"{name}={value}" for name, value in results["best"].items())
    accuracy, cells = results["optimistic"]["accuracy"], len(results["accuracies"])
    return f"The best cell is {cell}. Its {accuracy:.2%} is optimistic, being the best of {cells:,}."


def sweep_text(results: Metrics) -> str:
    tables = [f"{title}\n{_text(table)}\n" for title, table in grid_tables(results).items()]
    honest = "The score to report is that setting's on the test folds, which played no part in choosing it:"
    return "\n".join(
        [
            method(results["optimistic"]),
            "",
            *tables,
            best_cell(results),
            honest,
            scores_text(results["chosen"]),
        ]
    )


def _text(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
