"""Several workers, on a Ray that vox2d starts."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load

import vox2d
from tests import support
from tests.support import QUICK, QUICK_FLAGS, cli, manifest_rows, start, wait_for, write_csv

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def one_shard(spots, tmp_path_factory):
    """Nine samples of one patient to train on, in one shard, and seven to test on."""
    folder = tmp_path_factory.mktemp("one-shard")
    rows = manifest_rows(spots)[:16]
    for number, row in enumerate(rows):
        row |= {"patient": "one", "split": "train"} if number < 9 else {"patient": number, "split": "test"}
    vox2d.build_dataset(write_csv(folder / "manifest.csv", rows), folder / "data", level=4, workers=1)
    return folder / "data"


def test_two_workers_take_the_same_step_as_one_and_stay_private(one_shard, tmp_path):
    # This network has no batch norm, and nine samples split unevenly.
    options = {
        "model": "test_efficientnet_gn",
        "epochs": 1,
        "batch_size": 9,
        "optimizer": "sgdm",
        "drop_factor": 1,
    }
    alone = vox2d.train_model(one_shard, tmp_path / "one", **QUICK | options)
    still = vox2d.train_model(one_shard, tmp_path / "still", **QUICK | options | {"learning_rate": 1e-12})
    (config := tmp_path / "settings.yaml").write_text(json.dumps(QUICK | options))
    ports = support.ports_until_the_end(
        start("train", one_shard, tmp_path / "two", "--config", config, "--engine=ray", "--workers=2")
    )
    assert ports and all(support.is_loopback(ip) for ip, _ in ports), ports
    together = vox2d.open_run(tmp_path / "two")
    one, two, none = (load(run.read("model-0.safetensors")) for run in (alone, together, still))
    torch.testing.assert_close(two, one, rtol=1e-4, atol=1e-6)
    assert max((one[name] - none[name]).abs().max() for name in one) > 1e-3
    assert together.predictions["key"] == alone.predictions["key"] and len(alone.predictions) == 7
    assert together.predictions["p_spot"].to_pylist() == pytest.approx(
        alone.predictions["p_spot"].to_pylist(), abs=1e-4
    )
    with pytest.raises(vox2d.Refused, match="your own splits"):
        vox2d.train_model(one_shard, tmp_path / "cv", **QUICK, cv=2)


def test_a_gpu_that_only_ray_counts_is_not_used(one_shard, tmp_path):
    counted = support.with_environment(RAY_OVERRIDE_RESOURCES='{"GPU": 1}', CUDA_VISIBLE_DEVICES="99")
    output = cli("train", one_shard, tmp_path, *QUICK_FLAGS, "--epochs=1", "--engine=ray", env=counted)
    assert "Training on 1 CPU worker" in output


def test_a_killed_worker_resumes(spots_dataset, tmp_path):
    flags = [*QUICK_FLAGS, "--epochs=15", "--engine=ray", "--workers=2", "--checkpoint-seconds=0"]
    process = start("train", spots_dataset, tmp_path, *flags)
    wait_for((tmp_path / ".build/training/checkpoint-0.safetensors").exists, process)
    family = support.alive(support.descendants(process.pid))
    next(worker for worker in family if "RayTrainWorker" in worker.cmdline()[0]).kill()
    output = process.communicate()[0]
    assert process.returncode == 0 and "going on after epoch" in output, output
    assert len(vox2d.open_run(tmp_path).metrics["models"][0]["history"]) == 15


def test_a_sweep_chooses_without_the_test_fold_and_resumes(spots_dataset, tmp_path):
    flags = [*QUICK_FLAGS, "--epochs=8", "--grid=learning_rate=1e-9,0.01", "--grid=optimizer=adam"]
    output = cli("sweep", spots_dataset, tmp_path, *flags, "--engine=ray")
    assert "The best cell is learning_rate=0.01, optimizer=adam" in output and "optimistic" in output
    for trial in (tmp_path / "trials").iterdir():
        run, tested = (
            vox2d.open_run(trial),
            vox2d.open_run(tmp_path / "chosen").predictions["patient"].to_pylist(),
        )
        used = {
            *run.predictions["patient"].to_pylist(),
            *(p for seen in run.record.training for p in seen.patients),
        }
        assert len(used) == 54 and not used & set(tested)
    assert "the most accurate of 2 combinations of learning_rate" in (tmp_path / "methods.txt").read_text()
    assert vox2d.open_run(tmp_path).settings.learning_rate == 0.01
    shutil.rmtree(tmp_path / "trials/0000")
    assert "Runs to train: 1 of 2" in cli("sweep", spots_dataset, tmp_path, *flags)  # now without Ray
    assert "another grid" in cli("sweep", spots_dataset, tmp_path, *flags[:-1], status=2)
