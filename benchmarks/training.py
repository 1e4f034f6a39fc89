"""Whole trainings from a cold start, beside a stock float32 loop. On a CPU they are far smaller."""

import shutil
import sys
from pathlib import Path

import torch

import vox2d
from benchmarks import inputs
from benchmarks.clock import fastest
from benchmarks.measure import SCRATCH, header, row, run

GPU = torch.cuda.is_available()
# model, transform, samples, rounds, epochs, batch size
ON_GPU = [
    ("resnet50", "2did", 285, 5, 20, 16),
    ("resnet50", "2did", 285, 5, 100, 16),
    ("inception_v4", "hilbert", 1456, 2, 5, 32),
]
ON_CPU = [("resnet50", "2did", 60, 5, 2, 16), ("inception_v4", "hilbert", 16, 2, 2, 4)]
GRID_CELLS, GRID_EPOCHS = 144, 10


@inputs.kept
def dataset(folder: Path, transform: str, count: int) -> None:
    raw = inputs.brats(count, "real") if transform == "2did" else inputs.nodules(count)
    vox2d.build_dataset(raw, folder / "dataset", transforms=[transform], normalize="none")


def our_seconds(command: str, data: Path, *flags: str) -> float:
    shutil.rmtree(out := SCRATCH / "run", ignore_errors=True)
    return fastest(
        lambda: run(sys.executable, "-m", "vox2d", command, data, out, "--no-pretrained", *flags), 1
    )


def stock_seconds(data: Path, *arguments: object) -> float:
    return fastest(lambda: run(sys.executable, "-m", "benchmarks.peers.training", data, *arguments), 1)


def training(model: str, transform: str, count: int, rounds: int, epochs: int, batch_size: int) -> None:
    data = dataset(transform, count) / "dataset"
    flags = [f"--model={model}", f"--cv={rounds}", f"--epochs={epochs}", f"--batch-size={batch_size}"]
    ours = our_seconds("train", data, *flags)
    stock = stock_seconds(data, model, transform, rounds, epochs, batch_size)
    _row(f"{model} on {count:,} {transform} images: {rounds} folds, {epochs} epochs", ours, stock)


def grid() -> None:
    """The stock loop's time is worked out from its first cell and two further ones, of each batch size."""
    data = dataset("2did", 285) / "dataset"
    ours = our_seconds("sweep", data, "--model=resnet50", f"--epochs={GRID_EPOCHS}")
    one = stock_seconds(data, "resnet50", "2did", 2, GRID_EPOCHS, 16)
    three = stock_seconds(data, "resnet50", "2did", 2, GRID_EPOCHS, 16, 16, 32)
    stock = one + (GRID_CELLS - 1) * (three - one) / 2
    _row(f"The grid of {GRID_CELLS} cells: 2 folds, {GRID_EPOCHS} epochs", ours, stock)


def _row(work: str, ours: float, stock: float) -> None:
    row(work, f"{ours:.0f} s", f"{stock:.0f} s", f"{stock / ours:.1f}")


def main() -> None:
    header(torch.cuda.get_device_name() if GPU else "CPU", "vox2d", "Stock loop", "Stock / ours")
    for experiment in ON_GPU if GPU else ON_CPU:
        training(*experiment)
    if GPU:
        grid()
