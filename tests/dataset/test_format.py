"""What other programs see in a dataset."""

import hashlib
import json
import re
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import webdataset
import zarr

import vox2d
from tests.support import SMALL, build, files_of, manifest_rows, with_environment, write_csv


def test_stock_readers_see_the_same_samples(built):
    rows, dataset = pq.read_table(built / "samples.parquet").to_pylist(), vox2d.open_dataset(built)
    group = zarr.open_group(built / "images.zarr", mode="r")
    assert [row["key"] for row in rows] == sorted(row["key"] for row in rows)
    assert (group["2did"].shape, group["hilbert"].shape) == ((12, 1, 48, 155), (12, 4, 16, 32))
    paths = sorted(map(str, (built / "shards").iterdir()))
    samples = {
        sample["__key__"]: sample for sample in webdataset.WebDataset(paths, shardshuffle=False).decode()
    }
    assert len(samples) == len(rows)
    for index, row in enumerate(rows):
        sample = samples[row["key"]]
        assert sample["__url__"].endswith(row["shard"]) and dataset.classes[sample["cls"]] == row["label"]
        assert sample["json"].items() <= row.items()
        for name in ("2did", "hilbert"):
            assert sample[f"{name}.npy.gz"].any()
            np.testing.assert_array_equal(sample[f"{name}.npy.gz"], group[name][index])
            np.testing.assert_array_equal(dataset.images(name)[index], group[name][index])


def test_every_file_has_its_checksum_and_no_path(built, brats):
    files = files_of(built)
    record = json.loads(files.pop("dataset.json"))
    assert {name: hashlib.sha256(data).hexdigest() for name, data in files.items()} == {
        name: stored["sha256"] for name, stored in record["files"].items()
    }
    for path in built.rglob("*"):
        assert path.is_dir() or brats.name.encode() + b"/" not in path.read_bytes()


@pytest.mark.slow
def test_the_cards_snippets_run_with_unlabelled_samples_too(spots, tmp_path):
    rows = [row | {"label": ""} if n < 4 else row for n, row in enumerate(manifest_rows(spots)[:28])]
    build(write_csv(tmp_path / "manifest.csv", rows), built := tmp_path / "data", **SMALL)
    snippets = re.findall(r"```python\n(.*?)```", (built / "README.md").read_text(), re.S)
    check = """
loaded = datasets.load_dataset(os.getcwd())
sizes = {name: len(split) for name, split in loaded.items()}
assert sizes == {"train": 16, "validation": 4, "test": 4, "unlabelled": 4}, sizes
assert loaded["unlabelled"][0]["json"]["label"] is None
first = loaded["test"][0]
assert (images[table["key"].to_pylist().index(first["__key__"])] == first["2did.npy.gz"]).all()
"""
    environment = with_environment(HF_HOME=str(tmp_path), HF_HUB_OFFLINE="1")
    done = subprocess.run(
        [sys.executable, "-c", "".join(snippets) + check], cwd=built, env=environment, capture_output=True
    )
    assert len(snippets) == 4 and done.returncode == 0, done.stderr.decode()
    build(write_csv(tmp_path / "manifest.csv", [row | {"label": "a"} for row in rows]), built, **SMALL)
    again = snippets[2] + "assert set(datasets.load_dataset(os.getcwd())['test']['cls']) == {2}"
    subprocess.run(
        [sys.executable, "-c", again], cwd=built, env=environment, check=True
    )  # not from its cache


@pytest.mark.slow
def test_croissant_validates_and_loads(built):
    import mlcroissant

    dataset = mlcroissant.Dataset(built / "croissant.json")
    assert not dataset.metadata.issues.errors and not dataset.metadata.issues.warnings
    required = {"name", "description", "license", "url", "creator", "datePublished", "conformsTo"}
    assert required <= json.loads((built / "croissant.json").read_text()).keys()
    assert len(list(dataset.records("samples"))) == 12


def test_indexing_and_the_loader(built):
    dataset = vox2d.open_dataset(built)
    images, whole = dataset.images("hilbert"), zarr.open_array(built / "images.zarr/hilbert", mode="r")[:]
    for index in (-1, slice(2, 9, 3), [5, 0, 5], (3, 1), (slice(None), 0, 2)):
        np.testing.assert_array_equal(images[index], whole[index])
    [(batch, labels)] = dataset.loader("test", "hilbert", num_workers=0)
    rows = dataset.column("split") == "test"
    np.testing.assert_array_equal(batch, whole[rows])
    assert [dataset.classes[label] for label in labels] == list(dataset.column("label")[rows])
    with pytest.raises(vox2d.Refused, match="Choose from 2did, hilbert"):
        dataset.images("slice")


def test_a_dataset_records_only_the_settings_that_applied(brats, tmp_path):
    build(brats, tmp_path)
    names = {"source", "transforms", "seed", "region", "normalize", "features", "columns", "identity_of"}
    assert vox2d.open_dataset(tmp_path).record.settings.keys() == names | {"whole_scan"}
    assert "consensus" not in (tmp_path / "README.md").read_text()


def test_reading_a_table_starts_no_thread_that_could_abort_the_exit(built):
    script = f"""
import psutil, pyarrow.parquet, vox2d
dataset, threads = vox2d.open_dataset({str(built)!r}), psutil.Process().num_threads()
assert len(dataset.table) == 12 and psutil.Process().num_threads() == threads
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_loader_with_workers_needs_no_main_guard(built, tmp_path):
    script = "import sys, vox2d\ndataset = vox2d.open_dataset(sys.argv[1])\n"
    script += "loader = dataset.loader(folds=range(10), num_workers=2)\n"
    (tmp_path / "plain.py").write_text(f"{script}print(sum(len(labels) for _, labels in loader))")
    assert subprocess.check_output([sys.executable, tmp_path / "plain.py", built]).split() == [b"12"]
