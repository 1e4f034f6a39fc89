"""Every command and Python call, start-up included, on the real nodules and on ten times as many."""

import shutil
from collections.abc import Callable
from functools import partial

import numpy as np

import vox2d
from benchmarks import inputs
from benchmarks.clock import fastest
from benchmarks.measure import OUT, SCRATCH, VOX2D, build_seconds, header, ms, row, run
from tests.support import QUICK

COUNTS = (1456, 14560)
CUBE = {"level": 5, "spacing_mm": 1}
FLAGS = ["--level=5", "--spacing-mm=1"]


def main() -> None:
    shutil.rmtree(trained := SCRATCH / "run", ignore_errors=True)
    build_seconds(inputs.nodules(100), *FLAGS, tries=1)
    vox2d.train_model(OUT, trained, **QUICK | {"model": "resnet18", "epochs": 1})
    columns = [_times(count) for count in COUNTS]
    header("Work", *(f"{door}, {count:,}" for count in COUNTS for door in ("Command", "Python")))
    for name in columns[0]:
        row(name, *(cell for column in columns for cell in column[name]))

    print()
    header("Work", "Time")
    brats = inputs.brats(6, "real")
    row("First build of 6 BraTS cases, Numba's cache cold", ms(_cold(brats)))
    row("The same, warm", ms(build_seconds(brats)))
    few, many = (
        fastest(lambda n=n: run(VOX2D, "predict", trained, inputs.nodules(n), SCRATCH / "p.csv"), 1)
        for n in (100, 1456)
    )
    row("`predict`, ResNet18: 100 nodules", ms(few))
    row("`predict`: each further nodule", ms((many - few) / 1356))


def _cold(raw: object) -> float:
    shutil.rmtree(cache := SCRATCH / "numba", ignore_errors=True)
    return build_seconds(raw, tries=1, NUMBA_CACHE_DIR=str(cache))


def _times(count: int) -> dict[str, list[str]]:
    raw, page = inputs.nodules(count), SCRATCH / "page.html"

    def both(arguments: list[object], call: Callable[[], object]) -> list[str]:
        return [ms(fastest(work, budget=3)) for work in (partial(run, VOX2D, *arguments), call)]

    times = {"`check`": both(["check", raw, *FLAGS], lambda: vox2d.check_raw(raw, **CUBE))}
    command = build_seconds(raw, *FLAGS, tries=1)
    shutil.rmtree(OUT)
    times["`build`"] = [ms(command), ms(fastest(lambda: vox2d.build_dataset(raw, OUT, **CUBE), 1))]
    times["`build`, nothing to do"] = both(
        ["build", raw, OUT, *FLAGS], lambda: vox2d.build_dataset(raw, OUT, **CUBE)
    )
    times["`verify`"] = both(["verify", OUT], lambda: vox2d.verify_dataset(OUT))
    times["`info`, `open_dataset`"] = both(["info", OUT], lambda: vox2d.open_dataset(OUT))
    times["`report --raw`"] = both(
        ["report", OUT, "--raw", raw, "--out", page], lambda: vox2d.write_report(OUT, raw=raw, out=page)
    )
    images, rows = vox2d.open_dataset(OUT).images(), np.random.default_rng(0).integers(count, size=1000)
    times["One image at random"] = ["", ms(fastest(lambda: [images[row].shape for row in rows]) / len(rows))]
    times["Size of `report.html`"] = [f"{(OUT / 'report.html').stat().st_size // 1000} kB", ""]
    return times
