"""These need a CUDA GPU."""

import gc
from unittest.mock import patch

import numpy as np
import pytest
import torch
from safetensors.torch import load

import vox2d
from tests import support
from vox2d.train import batches, loop, stepper
from vox2d.train.cuda_graph import GraphedStep

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
ON_GPU = support.QUICK | {"gpu": True, "compile": True, "mixed_precision": True, "epochs": 3, "cv": 2}


@pytest.fixture(autouse=True)
def deterministic(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)


@pytest.fixture
def replays(monkeypatch):
    counted, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: counted.append(replay(graph)))
    return counted


@pytest.fixture(scope="module")
def views(spots, tmp_path_factory):
    out = tmp_path_factory.mktemp("views")
    rows = [row | {"age": 20.5 + number} for number, row in enumerate(support.manifest_rows(spots))]
    options = {"transforms": ["hilbert", "slice", "planes", "cube"], "level": 4, "keep_columns": ["age"]}
    support.build(support.write_csv(out / "ages.csv", rows), out / "dataset", **options)
    return out / "dataset"


def without_replays(dataset, run, options):
    """The same optimiser and kernels, launched one by one."""
    with patch.object(GraphedStep, "__call__", lambda self, step, *inputs: step(*inputs)):
        return vox2d.train_model(dataset, run, **options)


def assert_same_models(one, other):
    for name in ("model-0.safetensors", "model-1.safetensors"):
        torch.testing.assert_close(load(one.read(name)), load(other.read(name)), rtol=0, atol=0)


@pytest.mark.parametrize(("held_share", "graphed"), [(1 / 8, False), (1 / 8, True), (0, False), (0, True)])
def test_a_gpu_learns_and_predicts_as_the_cpu_does(
    spots, spots_dataset, tmp_path, monkeypatch, held_share, graphed
):
    monkeypatch.setattr(batches, "HELD_SHARE_OF_GPU", held_share)
    run = vox2d.train_model(spots_dataset, tmp_path / "run", **ON_GPU | {"epochs": 12, "compile": graphed})
    assert run.metrics["accuracy"] > 0.9
    on_gpu = [row["p_spot"] for row in vox2d.predict_scans(tmp_path / "run", spots, tmp_path / "gpu.csv")]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    on_cpu = [row["p_spot"] for row in vox2d.predict_scans(tmp_path / "run", spots, tmp_path / "cpu.csv")]
    np.testing.assert_allclose([on_cpu, on_gpu], [run.predictions["p_spot"]] * 2, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        *({"optimizer": name} for name in ("adamw", "adam", "sgdm", "rmsprop")),
        {"mixed_precision": False},
        {"cv": None, "seeds": 2},
        {"target": "age"},
        {"transform": "slice", "jitter": True, "model": "resnet18"},
        {"transform": "planes", "average_mirrors": True},
        {"transform": "cube", "model": "resnet10t"},
        {"model": "test_efficientnet"},
        {"model": "test_convnext"},
    ],
    ids=str,
)
def test_a_replayed_step_gives_the_same_weights(views, tmp_path, replays, options):
    plain = without_replays(views, tmp_path / "plain", ON_GPU | options)
    assert not replays
    assert_same_models(vox2d.train_model(views, tmp_path / "replayed", **ON_GPU | options), plain)
    assert replays


@pytest.mark.parametrize("optimizer", ["adamw", "sgdm", "rmsprop"])
def test_float16_learns_as_older_gpus_need(views, tmp_path, monkeypatch, replays, optimizer):
    monkeypatch.setattr(stepper, "half_type", lambda device: torch.float16)
    options = ON_GPU | {"optimizer": optimizer, "epochs": 12}
    run = vox2d.train_model(views, tmp_path / "replayed", **options)
    assert bool(replays) == (optimizer != "rmsprop")  # that one asks whether its gradients overflowed
    assert_same_models(run, without_replays(views, tmp_path / "plain", options))
    assert all(model["history"][-1]["loss"] < model["history"][0]["loss"] for model in run.metrics["models"])


def test_each_replay_draws_other_random_numbers(replays):
    graphed, ones = GraphedStep(), torch.ones(256, device="cuda")
    assert len({tuple(graphed(torch.nn.functional.dropout, ones).tolist()) for _ in range(6)}) == 6
    assert len(replays) == 4


def test_a_step_that_waits_for_the_gpu_is_not_replayed(replays):
    graphed = GraphedStep()
    values = [torch.full((3,), float(number), device="cuda") for number in range(5)]
    assert [graphed(lambda x: x * x.sum().item(), x)[0].item() for x in values] == [0, 3, 12, 27, 48]
    assert not replays


@pytest.mark.parametrize("optimizer", ["adamw", "sgdm", "rmsprop"])
def test_a_stopped_run_ends_as_an_unbroken_one(views, tmp_path, monkeypatch, replays, optimizer):
    options = ON_GPU | {"optimizer": optimizer}
    whole = vox2d.train_model(views, tmp_path / "whole", **options)
    train_epoch = loop.Training.train_epoch

    def stopping(self, epoch):
        if epoch == 2:
            raise KeyboardInterrupt
        return train_epoch(self, epoch)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(loop.Training, "train_epoch", stopping)
        vox2d.train_model(views, tmp_path / "stopped", checkpoint_seconds=0, **options)
    replays.clear()
    assert_same_models(vox2d.train_model(views, tmp_path / "stopped", **options), whole)
    assert replays


def test_finished_runs_leave_nothing_on_the_gpu(views, tmp_path):
    held = []
    gc.collect()
    gc.disable()  # as good as off in a command, and in a sweep's workers
    try:
        for number in range(3):
            vox2d.train_model(views, tmp_path / str(number), **ON_GPU)
            held.append(torch.cuda.memory_allocated())
    finally:
        gc.enable()
    assert held[2] == held[0]
