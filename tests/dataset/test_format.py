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
from tests.support import files_of, with_environment
from vox2d.dataset import arrays, shards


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


def test_the_cards_snippets_run(built, tmp_path):
    snippets = re.findall(r"```python\n(.*?)```", (built / "README.md").read_text(), re.S)
    check = """
loaded = datasets.load_dataset(os.getcwd())
assert {name: len(split) for name, split in loaded.items()} == {"train": 8, "validation": 2, "test": 2}
first = loaded["test"][0]
assert (images[table["key"].to_pylist().index(first["__key__"])] == first["2did.npy.gz"]).all()
"""
    environment = with_environment(HF_HOME=str(tmp_path), HF_HUB_OFFLINE="1")
    done = subprocess.run(
        [sys.executable, "-c", "".join(snippets) + check], cwd=built, env=environment, capture_output=True
    )
    assert len(snippets) == 3 and done.returncode == 0, done.stderr.decode()


def test_croissant_validates_and_loads(built):
    import mlcroissant

    dataset = mlcroissant.Dataset(built / "croissant.json")
    assert not dataset.metadata.issues.errors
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


def test_more_samples_than_one_file_holds(tmp_path, monkeypatch):
    from vox2d.dataset.codec import compress
    from vox2d.dataset.record import ImageKind

    monkeypatch.setattr(arrays, "MOST_ROWS", 4)
    images = np.arange(11 * 6, dtype=np.uint16).reshape(11, 1, 2, 3)
    chunks = [compress(image) for image in images]
    rows, files = arrays.layout_of({"x": [len(chunk) for chunk in chunks]})
    written = arrays.metadata({"x": ImageKind(shape=(1, 2, 3), dtype="uint16")}, 11, rows)
    written |= {
        name: arrays.pack_chunks([chunks[i] for i in own], rows["x"]) for name, (_, own) in files.items()
    }
    for name, data in written.items():
        vox2d.storage.write(str(tmp_path / name), data)
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "images.zarr/x", mode="r")[:], images)
    dealt = shards.deal_shards([{"split": "train", "fold": 3}] * 5, [shards.SHARD_BYTES // 2] * 5)
    assert len(files) == 3 and dealt["shards/train-03-0002.tar"] == [4]
