"""Check and time each way of training on a user's GPU, as whole commands from a cold start."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch

from vox2d.builder.pipeline import build_dataset
from vox2d.demo.synthetic import write_brats
from vox2d.errors import Refused
from vox2d.models.run import open_run
from vox2d.progress import log

WAYS = {
    "float32": ["--no-compile", "--no-mixed-precision"],
    "--no-compile": ["--no-compile"],
    "--compile": ["--compile"],
}
LEAST_AUC = 0.9


class Outcome(NamedTuple):
    way: str
    seconds: float
    problem: str

    def __str__(self) -> str:
        return f"{self.way:<15}{self.seconds:7.1f} s  {self.problem or 'learns the planted signal'}"


def check_gpu(
    model: str = "resnet50", epochs: int = 20, cases: int = 285, gpu: bool = True
) -> Iterator[Outcome]:
    """By default the 2D-ID paper's training in size, on synthetic scans."""
    if gpu and not torch.cuda.is_available():
        cause = "finds no GPU or no driver" if torch.version.cuda else "is built without CUDA"
        raise Refused(f"PyTorch {torch.__version__} {cause}. To try the check on the CPU, add --no-gpu")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_brats(folder / "raw", cases, shape=(32, 32, 24))
        build_dataset(folder / "raw", folder / "dataset", normalize="none", engine="local")
        flags = [f"--model={model}", f"--epochs={epochs}", "--no-pretrained", "--cv=5", "--batch-size=16"]
        flags += ["--engine=local", "--gpu" if gpu else "--no-gpu"]
        for number, (way, own) in enumerate(WAYS.items()):
            log.info(f"Training five folds of {model}: {way}")
            run, started = folder / str(number), time.monotonic()
            command = [sys.executable, "-m", "vox2d", "train", str(folder / "dataset"), str(run)]
            done = subprocess.run([*command, *flags, *own], capture_output=True, text=True, errors="replace")
            seconds, problem = time.monotonic() - started, ""
            if done.returncode:
                problem = "fails: " + done.stderr.strip().rpartition("\n")[2]
            elif (auc := open_run(run).metrics["auc"]) < LEAST_AUC:
                problem = f"does not learn the planted signal: AUC {auc:.2f}"
            yield Outcome(way, seconds, problem)
