"""What a released vox2d stored must open whole in this one. Never rewrite these fixtures."""

import numpy as np
import pytest

import vox2d
from tests.support import ROOT, write_spots

VERSIONS = sorted((ROOT / "tests/fixtures").glob("format-*"))


@pytest.mark.parametrize("stored", VERSIONS, ids=lambda folder: folder.name)
def test_a_stored_dataset_and_run(stored, tmp_path):
    """The dataset is of `write_spots(folder, 8)`, and the run is trained on its Hilbert matrices."""
    dataset, run = vox2d.open_dataset(stored / "dataset"), vox2d.open_run(stored / "run")
    assert vox2d.verify_dataset(stored / "dataset") == []
    assert (len(dataset), dataset.classes) == (8, ["plain", "spot"])
    assert run.record.dataset_checksum == dataset.record.checksum

    vox2d.build_dataset(raw := write_spots(tmp_path / "raw", 8), tmp_path / "now", dataset.record.settings)
    for name in dataset.record.images:
        np.testing.assert_allclose(
            dataset.images(name), vox2d.open_dataset(tmp_path / "now").images(name), 1e-5
        )
    tested = {row["key"]: row["p_spot"] for row in run.predictions.to_pylist()}
    again = {
        row["key"]: row["p_spot"] for row in vox2d.predict_scans(stored / "run", raw, tmp_path / "p.csv")
    }
    assert tested and {key: again[key] for key in tested} == pytest.approx(tested, abs=1e-4)
