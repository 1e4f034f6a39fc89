import shutil

import pytest

import vox2d
from tests.support import QUICK
from vox2d.study import trials


@pytest.mark.slow
def test_a_sweep_that_was_stopped_ends_with_the_same_answers(spots_dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "usable_cores", lambda: 2)
    options = QUICK | {"grid": {"learning_rate": [0.01, 0.02]}, "gpu": False}
    vox2d.sweep_settings(spots_dataset, tmp_path, **options)
    unbroken = vox2d.open_run(last := tmp_path / "trials/0001").predictions
    shutil.rmtree(last)
    vox2d.sweep_settings(spots_dataset, tmp_path, **options)
    assert vox2d.open_run(last).predictions == unbroken
