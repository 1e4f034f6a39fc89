"""Whole epochs, loading included, beside a stock fp32 loop on WebDataset. On the GPU, if there is one."""

import logging
import shutil
import time

import numpy as np
import timm
import torch
import webdataset

import vox2d
from benchmarks import inputs
from benchmarks.measure import OUT, SCRATCH, build_seconds, header, ms, row
from vox2d.progress import log

GPU = torch.cuda.is_available()
EPOCHS = 6 if GPU else 3  # the first warms up, and is not counted
# model, transform, batch size, samples
EXPERIMENTS = [
    ("resnet50", "2did", 16, 285 if GPU else 150),
    ("inception_v4", "hilbert", 32, 1456 if GPU else 40),
]


def main() -> None:
    header("Model", "Device", "vox2d epoch", "Stock epoch", "Stock / ours")
    for model, transform, batch_size, count in EXPERIMENTS:
        raw = inputs.brats(count, "real") if transform == "2did" else inputs.nodules(count)
        build_seconds(raw, f"--transform={transform}", tries=1)
        ours, stock = _ours(model, batch_size), _stock(model, transform, batch_size)
        device = torch.cuda.get_device_name() if GPU else "CPU"
        row(f"{model}, {transform}, batch {batch_size}", device, ms(ours), ms(stock), f"{stock / ours:.1f}")


def _ours(model: str, batch_size: int) -> float:
    ends: list[float] = []

    def note(record: logging.LogRecord) -> bool:
        ends.extend([record.created] * (", epoch " in record.getMessage()))
        return False

    shutil.rmtree(run := SCRATCH / "run", ignore_errors=True)
    log.setLevel(logging.INFO)
    log.addFilter(note)
    vox2d.train_model(
        OUT,
        run,
        model=model,
        pretrained=False,
        epochs=EPOCHS,
        batch_size=batch_size,
        val_folds=(),
        test_folds=(8, 9),
        resamples=20,
        checkpoint_seconds=1e9,
    )
    log.removeFilter(note)
    return float(np.median(np.diff(ends)))


def _stock(model: str, transform: str, batch_size: int) -> float:
    device, shards = "cuda" if GPU else "cpu", sorted(map(str, OUT.glob("shards/train-*")))
    samples = webdataset.WebDataset(shards, shardshuffle=len(shards)).shuffle(1000).decode()
    samples = samples.to_tuple(f"{transform}.npy.gz", "cls")
    workers = {"num_workers": 4, "persistent_workers": True, "pin_memory": True} if GPU else {}
    loader = torch.utils.data.DataLoader(samples, batch_size, **workers)
    network = timm.create_model(model, in_chans=1, num_classes=2).to(device)
    optimizer, ends = torch.optim.AdamW(network.parameters()), []
    for _ in range(EPOCHS):
        for images, labels in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(network(images.to(device).float()), labels.to(device))
            loss.backward()
            optimizer.step()
        loss.item()  # waits for the GPU
        ends.append(time.time())
    return float(np.median(np.diff(ends)))
