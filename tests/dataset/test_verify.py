import json
import tarfile

import numpy as np
import pytest

import vox2d
from tests.support import SMALL, cli, files_of
from vox2d.dataset.record import Record, Stored
from vox2d.dataset.table import to_parquet
from vox2d.storage import Folder

SHARD, CHUNKS = "shards/test-09-0000.tar", "images.zarr/hilbert/c/0/0/0/0"


def flip(path, at=2000):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


def cut_at_a_member(path):
    with tarfile.open(path) as tar:
        offset = tar.getmembers()[4].offset
    path.write_bytes(path.read_bytes()[:offset])


def rewrite(folder, name, data):
    """A change whose checksums are made to match, as another tool might leave it."""
    record = Record.read(folder := Folder.at(folder))
    files = record.files | {name: Stored.write(folder, name, data)}
    folder.write(Record.FILE, record.model_copy(update={"files": files}).to_bytes())


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        (CHUNKS, lambda path: path.unlink()),
        (CHUNKS, flip),
        (SHARD, flip),
        (SHARD, cut_at_a_member),
        ("samples.parquet", lambda path: path.write_bytes(to_parquet([{"key": "x"}]))),
        ("dataset.json", lambda path: path.write_text(path.read_text().replace('"level": 3', '"level": 2'))),
        ("shards/train-01-0007.tar", lambda path: path.write_bytes(b"left over")),
    ],
)
def test_damage_is_found_and_a_rebuild_repairs_it(built, brats, dataset_copy, name, harm):
    harm(dataset_copy / name)
    [problem] = vox2d.verify_dataset(dataset_copy)
    rows = vox2d.open_dataset(built).table.to_pylist()
    assert problem.file == name
    assert problem.keys == [row["key"] for row in rows if name in (row["shard"], CHUNKS)]
    assert vox2d.build_dataset(brats, dataset_copy, **SMALL, workers=1).converted == 0
    assert files_of(dataset_copy) == files_of(built)


def test_exit_statuses(built, dataset_copy, tmp_path):
    assert "Whole" in cli("verify", built)
    flip(dataset_copy / SHARD)
    assert SHARD in cli("verify", dataset_copy, status=1)
    assert "no finished dataset" in cli("verify", tmp_path / "none", status=2)


@pytest.mark.parametrize(
    ("name", "harm"), [(CHUNKS, lambda p: p.unlink()), (SHARD, cut_at_a_member), (SHARD, flip)]
)
def test_our_readers_raise(dataset_copy, name, harm):
    harm(dataset_copy / name)
    with pytest.raises(vox2d.Damaged, match=name):
        np.asarray(vox2d.open_dataset(dataset_copy).images())


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("patient", "one", "more than one fold"),
        ("label", "HGG", "disagree"),
        ("hilbert_offset", 512, "disagree"),
    ],
)
def test_a_table_that_disagrees_is_found_despite_its_checksum(dataset_copy, column, value, cause):
    rows = vox2d.open_dataset(dataset_copy).table.to_pylist()
    rewrite(dataset_copy, "samples.parquet", to_parquet([row | {column: value} for row in rows]))
    assert any(cause in problem.cause for problem in vox2d.verify_dataset(dataset_copy))


def test_nothing_outside_is_read(dataset_copy, tmp_path):
    rows = vox2d.open_dataset(dataset_copy).table.to_pylist()
    (dataset_copy / SHARD).rename(tmp_path / "outside.tar")
    (dataset_copy / SHARD).symlink_to(tmp_path / "outside.tar")
    with pytest.raises(vox2d.Damaged, match="leads out of"):
        vox2d.open_dataset(dataset_copy).images()
    for shard in ("../outside.tar", "pipe:true"):
        rewrite(dataset_copy, "samples.parquet", to_parquet([row | {"shard": shard} for row in rows]))
        with pytest.raises(vox2d.Damaged, match="not in the dataset"):
            vox2d.open_dataset(dataset_copy).images()
    rewrite(dataset_copy, "shards/x.pkl", b"")
    with pytest.raises(vox2d.Damaged, match="invalid"):
        vox2d.open_dataset(dataset_copy)


def test_a_newer_format_is_refused_and_left_alone(brats, dataset_copy):
    path = dataset_copy / "dataset.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    with pytest.raises(vox2d.Refused, match="newer vox2d"):
        vox2d.build_dataset(brats, dataset_copy, overwrite=True)
