import fsspec
import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import vox2d
from tests.support import QUICK, folds_of, manifest_rows, write_csv
from vox2d.dataset.record import ImageKind
from vox2d.models.network import Network
from vox2d.models.run import NetworkInput
from vox2d.models.targets import Classes
from vox2d.settings import TrainSettings
from vox2d.train import batches, loop, stepper
from vox2d.train.stepper import learning_rate

TWO_CLASSES = Classes(column="label", classes=["a", "b"])


def weights(run, number=0):
    return load(run.read(f"model-{number}.safetensors"))


def assert_same_weights(one, other):
    torch.testing.assert_close(weights(one), weights(other), rtol=0, atol=0)


def test_a_planted_signal_is_learned_and_every_sample_is_scored_once(spots_run, spots_dataset):
    metrics, dataset = spots_run.metrics, vox2d.open_dataset(spots_dataset)
    assert metrics["accuracy"] > 0.9 and metrics["intervals"]["auc"][0] > 0.9
    assert all(
        0.3 < baseline["accuracy"] < 0.6
        for baseline in map(metrics["baselines"].get, ("majority", "size_only"))
    )
    assert spots_run.predictions["key"] == dataset.table["key"]
    for row in spots_run.predictions.to_pylist():
        assert (
            row["model"] == row["fold"] % 2
            and row["patient"] not in spots_run.record.training[row["model"]].patients
        )
    curves = EventAccumulator(spots_run.folder / "tensorboard/model-1").Reload().Scalars("loss")
    assert [point.value for point in curves] == pytest.approx(
        [e["loss"] for e in metrics["models"][1]["history"]]
    )


@pytest.mark.slow
def test_shuffled_labels_score_at_chance(spots, tmp_path):
    rows = manifest_rows(spots)
    labels = np.random.default_rng(0).permutation([row["label"] for row in rows])
    rows = [row | {"label": label} for row, label in zip(rows, labels, strict=True)]
    vox2d.build_dataset(write_csv(tmp_path / "shuffled.csv", rows), tmp_path / "data", level=4)
    metrics = vox2d.train_model(
        tmp_path / "data", tmp_path / "run", **QUICK | {"cv": 2, "epochs": 12}
    ).metrics
    assert 0.35 < metrics["auc"] < 0.65


def test_scaling_and_the_epoch_are_chosen_without_test_data(spots_dataset, tmp_path):
    run = vox2d.train_model(
        spots_dataset, tmp_path, **QUICK | {"transform": "2did", "epochs": 4, "balance": True}
    )
    dataset = vox2d.open_dataset(spots_dataset)
    training = dataset.images("2did")[dataset.column("split") == "train"].astype(float)
    np.testing.assert_allclose(weights(run)["mean"][..., 0], training.mean(axis=(0, 3)), rtol=1e-5)
    [model] = run.metrics["models"]
    assert model["epoch"] == 1 + np.argmin([epoch["val_loss"] for epoch in model["history"]])
    assert set(run.predictions["fold"].to_pylist()) == {9}


def test_streaming_trains_the_same_model(spots_dataset, tmp_path, monkeypatch):
    held = vox2d.train_model(spots_dataset, tmp_path / "held", **QUICK)
    monkeypatch.setattr(batches, "HELD_BYTES_ON_CPU", 0)
    assert_same_weights(held, vox2d.train_model(spots_dataset, tmp_path / "streamed", **QUICK))


@pytest.mark.parametrize("optimizer", ["adamw", "sgdm", "rmsprop"])
def test_a_resumed_run_equals_an_unbroken_one(spots_dataset, tmp_path, monkeypatch, optimizer):
    options = QUICK | {"epochs": 3, "optimizer": optimizer, "checkpoint_seconds": 0}
    unbroken = vox2d.train_model(spots_dataset, tmp_path / "unbroken", **options)
    trained, train_epoch = [], loop.Training.train_epoch

    def stop_once(self, epoch):
        trained.append(epoch)
        if trained == [0, 1, 2]:
            raise KeyboardInterrupt
        return train_epoch(self, epoch)

    monkeypatch.setattr(loop.Training, "train_epoch", stop_once)
    with pytest.raises(KeyboardInterrupt):
        vox2d.train_model(spots_dataset, tmp_path / "run", **options)
    with pytest.raises(vox2d.Refused, match="not finished"):
        vox2d.open_run(tmp_path / "run")
    with pytest.raises(vox2d.Refused, match="epochs 3 -> 4"):
        vox2d.train_model(spots_dataset, tmp_path / "run", **options | {"epochs": 4})
    resumed = vox2d.train_model(spots_dataset, tmp_path / "run", **options)
    assert trained == [0, 1, 2, 2] and resumed.metrics == unbroken.metrics
    assert_same_weights(resumed, unbroken)


def test_balancing_and_the_papers_schedule():
    labels = np.array([0] * 90 + [1] * 10 + [1] * 50)
    order = batches.epoch_order(np.arange(100), labels, 10, True, np.random.default_rng(0))
    assert order.max() < 100 and labels[order].mean() == 0.5
    assert set(
        batches.epoch_order(np.arange(95), labels, 10, False, np.random.default_rng(0)).ravel()
    ) == set(range(95))
    paper = TrainSettings(learning_rate=1, drop_factor=0.5, epochs=100)
    assert [learning_rate(paper, done) for done in (0, 9.9, 10, 25)] == [1, 1, 0.5, 0.25]


@pytest.mark.slow
def test_inception_gets_whole_copies_of_2did_rows():
    settings = TrainSettings(model="inception_v4", transform="2did")
    takes = NetworkInput(image=ImageKind(shape=(1, 48, 155), dtype="float32"), scales_rows=True)
    network = Network(settings, takes, TWO_CLASSES, pretrained=False).eval()
    seen, images = [], torch.rand(1, 1, 48, 155)
    network.body.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    assert network(images).shape == (1, 2) and torch.equal(seen[0], images.repeat_interleave(2, dim=2))


def test_weights_from_a_url(built, tmp_path):
    start = timm.create_model("test_resnet").state_dict()
    save_file(start, tmp_path / "model.safetensors")
    options = QUICK | {"pretrained": True, "learning_rate": 1e-12, "weights": "memory://weights"}
    fsspec.filesystem("memory").put_file(tmp_path / "model.safetensors", "weights/model.safetensors")
    run = vox2d.train_model(built, tmp_path / "run", **options)
    torch.testing.assert_close(weights(run)["body.layer1.0.conv1.weight"], start["layer1.0.conv1.weight"])


def test_requests_that_make_no_sense_are_refused(built, spots, spots_run, tmp_path):
    for options, cause in [
        ({"model": "resnet51"}, "timm has no model"),
        ({"model": "hf-hub:someone/model"}, "timm has no model"),
        ({"transform": "slice"}, "Choose from"),
        ({"average_mirrors": True}, "not 2did"),
        ({"normalize": "minmax"}, "--normalize none"),
        ({"workers": 2}, "--engine ray"),
        ({"test_folds": range(10)}, "no training sample"),
    ]:
        with pytest.raises(vox2d.Refused, match=cause):
            vox2d.train_model(built, tmp_path / "run", **QUICK | options)
    for folder, cause in [(built, "not a vox2d run"), (spots_run.folder.url, "the dataset")]:
        with pytest.raises(vox2d.Refused, match=cause):
            vox2d.train_model(built, folder, **QUICK)
    assert not (tmp_path / "run").exists()


def test_a_run_that_fails_with_nothing_saved_frees_its_folder(built, tmp_path):
    with pytest.raises(loop.Diverged):
        vox2d.train_model(built, tmp_path, **QUICK | {"optimizer": "sgdm", "learning_rate": 1e30})
    assert vox2d.train_model(built, tmp_path, **QUICK).metrics["samples"] == 2


def test_momentum_survives_an_overflow_in_the_first_step(monkeypatch):
    monkeypatch.setattr(stepper, "half_type", lambda device: torch.float16)
    network = torch.nn.Linear(64, 2)
    network.body = None
    network.loss = lambda outputs, truth: TWO_CLASSES.loss(outputs.float(), truth, None)
    steps = stepper.Stepper(network, TrainSettings(optimizer="sgdm"), torch.device("cpu"))
    steps.step(torch.full((2, 64), 1e4), torch.tensor([0, 1]), 2, 0.1)
    assert not network.weight.grad.isfinite().all()
    assert not any(state["momentum_buffer"].any() for state in steps.optimizer.state.values())


def test_compare(spots_run, spots_dataset, built, tmp_path):
    weak = vox2d.train_model(
        spots_dataset, tmp_path / "weak", **QUICK | {"cv": 2, "epochs": 1, "learning_rate": 1e-9}
    )
    result = vox2d.compare_runs(spots_run.folder.url, weak.folder.url, tmp_path / "page.html")
    assert result.mcnemar["p"] < 0.001 and result.difference["intervals"]["accuracy"][0] > 0
    assert result.difference["auc"] == pytest.approx(spots_run.metrics["auc"] - weak.metrics["auc"])
    with pytest.raises(vox2d.Refused, match="different samples"):
        vox2d.compare_runs(weak.folder.url, vox2d.train_model(built, tmp_path / "other", **QUICK).folder.url)


def test_the_best_epochs_weights_are_the_ones_kept(spots_dataset, tmp_path, monkeypatch):
    losses, each = iter([3.0, 1.0, 2.0]), []

    def validate(self, epoch):
        each.append(loop.weights_of(self.network))
        return {"val_loss": next(losses)}

    monkeypatch.setattr(loop.Training, "_validate", validate)
    run = vox2d.train_model(spots_dataset, tmp_path, **QUICK | {"epochs": 3})
    torch.testing.assert_close(weights(run), each[1], rtol=0, atol=0)
    assert not torch.equal(each[1]["body.fc.weight"], each[2]["body.fc.weight"])


@pytest.mark.parametrize("protocol", [{}, {"val_folds": ()}])
def test_batch_norm_has_the_training_samples_statistics_after_one_step(built, tmp_path, protocol):
    run = vox2d.train_model(built, tmp_path, **QUICK | {"epochs": 1, "batch_size": 32}, **protocol)
    network = Network(run.settings, run.record.takes, run.target, pretrained=False)
    network.load_weights(weights(run))
    dataset = vox2d.open_dataset(built)
    images = torch.from_numpy(dataset.images()[dataset.column("fold") < (9 if protocol else 8)])
    torch.testing.assert_close(network.eval()(images), network.train()(images), rtol=0, atol=0.02)


def test_cross_validation_leaves_named_test_folds_alone(spots_dataset, tmp_path):
    run = vox2d.train_model(spots_dataset, tmp_path, **QUICK | {"epochs": 1}, cv="2", test_folds=[8, 9])
    trained_on = {patient for model in run.record.training for patient in model.patients}
    folds = {fold for patient, fold in folds_of(spots_dataset).items() if patient in trained_on}
    assert folds == set(run.predictions["fold"].to_pylist()) == set(range(8))


def test_norms_and_biases_are_not_decayed():
    takes = NetworkInput(image=ImageKind(shape=(1, 32, 32), dtype="float32"), scales_rows=False)
    network = Network(settings := TrainSettings(model="test_resnet"), takes, TWO_CLASSES, pretrained=False)
    for group in stepper.Stepper(network, settings, torch.device("cpu")).optimizer.param_groups:
        assert {weight.ndim > 1 for weight in group["params"]} == {group["weight_decay"] > 0}


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", ["maxvit_pico_rw_256", "levit_128s", "dla34", "hrnet_w18_small", "tresnet_m"]
)
def test_models_that_want_other_sizes_run_or_are_refused_at_once(built, tmp_path, model):
    try:
        run = vox2d.train_model(built, tmp_path / "run", **QUICK | {"model": model, "epochs": 1})
    except vox2d.Refused as refusal:
        assert model == "tresnet_m" and "another --model" in str(refusal) and not (tmp_path / "run").exists()
    else:
        assert run.record.takes.fit.padded != (48, 155)
