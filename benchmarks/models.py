"""Using a ResNet18 on real nodules, through the command and through Python."""

import shutil
from collections.abc import Callable
from functools import partial

import nibabel
import numpy as np

import vox2d
from benchmarks import inputs
from benchmarks.clock import fastest
from benchmarks.measure import OUT, SCRATCH, VOX2D, build_seconds, header, ms, row, run
from tests.support import QUICK, manifest_rows, read_csv, write_csv
from vox2d.runtime.engines.workers import usable_cores

COUNTS = (140, 1400)
RUN, RESULT = SCRATCH / "run", SCRATCH / "result"


def main() -> None:
    rows = manifest_rows(inputs.real("nodules/manifest.csv"))
    build_seconds(write_csv(SCRATCH / "training.csv", rows[-50:]), "--level=5", "--spacing-mm=1", tries=1)
    shutil.rmtree(RUN, ignore_errors=True)
    trained = vox2d.train_model(OUT, RUN, **QUICK | {"model": "resnet18", "epochs": 1, "resamples": 1000})
    few, many = (write_csv(SCRATCH / f"new-{count}.csv", rows[:count]) for count in COUNTS)
    header("Work", *(f"{door}, {count:,}" for count in COUNTS for door in ("Command", "Python")))
    calls = {
        "predict": lambda raw: ([RUN, raw, RESULT / "p.csv"], vox2d.predict_scans),
        "evaluate": lambda raw: ([RUN, raw, RESULT], vox2d.evaluate_run),
        "study --dry-run": lambda raw: ([raw, RESULT], partial(vox2d.run_study, dry_run=True)),
    }
    times = {
        name: [t for raw in (few, many) for t in _both(name, *call(raw))] for name, call in calls.items()
    }
    times["export"] = _both("export", [RUN, RESULT / "m.onnx"], vox2d.export_run)
    times["compare"] = _both("compare", [RUN, RUN], vox2d.compare_runs)
    for name, own in times.items():
        row(f"`{name}`", *map(ms, own), *[""] * (4 - len(own)))

    def one_at_a_time() -> list[float]:
        scans = ((nibabel.load(own["image"]), nibabel.load(own["mask"])) for own in rows[: COUNTS[0]])
        volumes = (
            vox2d.Volume.from_arrays(scan.get_fdata()[None], mask.get_fdata(), scan.affine)
            for scan, mask in scans
        )
        return [trained.predict(volume)["p_malignant"] for volume in volumes]

    vox2d.predict_scans(RUN, few, RESULT / "p.csv")
    batched = {own["case"]: float(own["p_malignant"]) for own in read_csv(RESULT / "p.csv")}
    np.testing.assert_allclose(one_at_a_time(), [batched[own["id"]] for own in rows[: COUNTS[0]]], atol=1e-4)
    # Few scans start no workers unless asked, and their start is no part of a further nodule.
    command = [VOX2D, "predict", f"--workers={usable_cores()}", RUN]
    short, long = (fastest(partial(run, *command, raw, RESULT / "p.csv"), 2) for raw in (few, many))
    ours, alone = (long - short) / (COUNTS[1] - COUNTS[0]), fastest(one_at_a_time, 2) / COUNTS[0]
    print(
        f"\nA further nodule: {ms(ours)}, against {ms(alone)} one at a time: {alone / ours:.1f} times as fast"
    )


def _both(command: str, paths: list[object], function: Callable[..., object]) -> list[float]:
    times = []
    for work in (partial(run, VOX2D, *command.split(), *paths), partial(function, *paths)):
        shutil.rmtree(RESULT, ignore_errors=True)
        times.append(fastest(work, 1))
    return times
