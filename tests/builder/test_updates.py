"""What an update converts and rewrites, and what readers see meanwhile."""

import errno
import os
import shutil

import numpy as np
import pytest

import vox2d
from tests.support import build, files_of, manifest_rows, write_csv
from vox2d import storage
from vox2d.builder import code_stamps, conversion, recipe
from vox2d.dataset import arrays


@pytest.fixture
def rows(spots):
    return manifest_rows(spots)


@pytest.fixture
def update(tmp_path):
    """Builds from some rows. Returns how many cases were converted, and which files were written."""

    def run(rows, **options):
        def stamps():
            return {name: (tmp_path / "out" / name).stat().st_ctime_ns for name in files_of(tmp_path / "out")}

        before = stamps()
        summary = build(
            write_csv(tmp_path / "manifest.csv", rows), tmp_path / "out", **{"level": 3} | options
        )
        assert vox2d.verify_dataset(tmp_path / "out") == []
        changed = [name for name, stamp in stamps().items() if before.get(name) != stamp]
        return summary.converted, sorted(name for name in changed if name.endswith((".tar", "/0/0/0")))

    return run


def test_an_update_costs_what_it_changes_even_without_the_state(rows, update, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "MOST_ROWS", 16)
    update(rows[1:40])
    state = [path for path in (tmp_path / "out/.build").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in state) < 100 * 40  # so no image is there
    shutil.rmtree(tmp_path / "out/.build")
    assert update(rows[1:40]) == (0, [])
    converted, (array, _shard) = update(rows[:40])
    assert (converted, array) == (1, "images.zarr/hilbert/c/2/0/0/0")
    rows[5]["label"] = "plain"
    converted, [shard] = update(rows[:40])
    assert converted == 0 and shard.endswith(".tar")
    converted, written = update(rows[:3] + rows[4:40], overwrite=True)
    assert converted == 0 and [name for name in written if "zarr" in name] == [
        f"images.zarr/hilbert/c/{number}/0/0/0" for number in (0, 2)
    ]
    monkeypatch.setattr(vox2d.transforms.Hilbert, "__call__", None)
    converted, written = update(rows[:3] + rows[4:40], transforms=["hilbert", "slice"])
    assert converted == 39 and not any("hilbert" in name for name in written)


def test_an_open_reader_keeps_its_own_images_or_says_that_the_dataset_was_updated(rows, update, tmp_path):
    update(rows[20:])
    reader, unread = vox2d.open_dataset(tmp_path / "out").images(), vox2d.open_dataset(tmp_path / "out")
    before = reader[:]
    update(rows)
    np.testing.assert_array_equal(reader[:], before)
    np.testing.assert_array_equal(unread.images()[:], before)
    update(rows[:-1], overwrite=True)
    np.testing.assert_array_equal(reader[:-1], before[:-1])
    for read in (lambda: reader[-1], lambda: unread.images()[-1]):
        with pytest.raises(vox2d.DatasetUpdated, match="was updated"):
            read()


@pytest.mark.parametrize("source", ["brats", "lidc"])
def test_moving_copying_or_touching_raw_converts_nothing(source, request, tmp_path, monkeypatch):
    raw, out = shutil.copytree(request.getfixturevalue(source), tmp_path / "raw"), tmp_path / "out"
    build(raw, out, level=3)
    before, fetch, read = files_of(out), storage.reads._fetch, []
    monkeypatch.setattr(storage.reads, "_fetch", lambda url, *span: read.append(url) or fetch(url, *span))
    assert build(raw.rename(tmp_path / "moved"), out, level=3).converted == 0
    assert read and not [url for url in read if "/moved/" in url]
    copy = shutil.copytree(tmp_path / "moved", tmp_path / "copy", copy_function=shutil.copy)
    assert build(copy, out, level=3).converted == 0 and files_of(out) == before


@pytest.mark.parametrize("in_place", [False, True])
def test_swapping_two_files_of_equal_size_and_time_converts_both(rows, update, tmp_path, in_place):
    a, b = paths = [shutil.copy(row["image"], tmp_path / f"{row['id']}.nii") for row in rows[:2]]
    rows = [row | {"image": path} for row, path in zip(rows, paths, strict=False)] + rows[2:4]
    for path in paths:
        os.utime(path, (0, 0))
    update(rows)
    before = vox2d.open_dataset(tmp_path / "out").images()[:]
    if in_place:
        for path, data in {a: b.read_bytes(), b: a.read_bytes()}.items():
            path.write_bytes(data)
            os.utime(path, (0, 0))
    else:
        a.rename(tmp_path / "aside"), b.rename(a), (tmp_path / "aside").rename(b)
    assert update(rows)[0] == 2
    np.testing.assert_array_equal(vox2d.open_dataset(tmp_path / "out").images()[:], before[[1, 0, 2, 3]])


def test_other_code_under_the_same_version_converts_again(rows, update, tmp_path, monkeypatch):
    update(rows[:4])
    shutil.copytree(code_stamps._PACKAGE, tmp_path / "vox2d")
    monkeypatch.setattr(code_stamps, "_PACKAGE", tmp_path / "vox2d")
    for module in (recipe, conversion):
        monkeypatch.setattr(module, "our_code", code_stamps.our_code.__wrapped__)
    assert update(rows[:4]) == (0, [])
    (tmp_path / "vox2d/transforms/cube.py").write_text("edited")
    first = vox2d.open_dataset(tmp_path / "out").record
    assert update(rows[:4]) == (4, [])
    second = vox2d.open_dataset(tmp_path / "out").record
    assert second.checksum != first.checksum and second.identity == first.identity  # so its runs go on
    update(rows[:5])
    assert vox2d.open_dataset(tmp_path / "out").record.identity != first.identity


def test_a_stopped_build_keeps_what_it_converted(rows, update, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr("vox2d.builder.rebuild.publish", full)
        update(rows[:6])
    assert update(rows[:8])[0] == 2


@pytest.mark.parametrize("ending", ["009.dcm", "annotations.xml"])
@pytest.mark.parametrize("whole_file", [False, True])
def test_a_stores_failure_is_neither_remembered_nor_blamed_on_a_file(lidc, tmp_path, ending, whole_file):
    fetch = storage.reads._fetch

    def unavailable(url, start, length):
        if url.endswith(ending) and (length is None) == whole_file:
            raise OSError(errno.EIO, "503 Service Unavailable", url)
        return fetch(url, start, length)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="503"):
        patch.setattr(storage.reads, "_fetch", unavailable)
        build(lidc, tmp_path, level=3)
    assert build(lidc, tmp_path, level=3).counts.samples == 4


def test_a_removed_patient_leaves_no_name_behind(lidc, tmp_path):
    build(raw := shutil.copytree(lidc, tmp_path / "raw"), tmp_path / "out", level=3)
    shutil.rmtree(raw / "SYNTHETIC-0001")
    build(raw, tmp_path / "out", level=3, overwrite=True)
    stored = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert b"SYNTHETIC-0000" in stored and b"SYNTHETIC-0001" not in stored


def test_a_withdrawn_update_leaves_no_images_behind(rows, update, tmp_path):
    update(rows[:4])
    with pytest.raises(vox2d.Refused, match="would drop"):
        update(rows[1:6])
    assert len(list(tmp_path.glob("out/.build/cases/*"))) == 1
    assert update(rows[:4]) == (0, []) and not list(tmp_path.glob("out/.build/cases/*"))


@pytest.mark.parametrize("raw", ["brats", "lidc"])
def test_a_driver_that_holds_nothing_writes_the_same_dataset(raw, request, tmp_path, monkeypatch):
    build(raw := request.getfixturevalue(raw), tmp_path / "held", level=3)
    monkeypatch.setattr(vox2d.spilled, "HELD", 0)
    build(raw, tmp_path / "spilled", level=3)
    assert files_of(tmp_path / "spilled") == files_of(tmp_path / "held")


def test_a_locked_folder_of_the_users_is_passed_over(rows, update, tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):
        if str(path).endswith("lost+found"):
            raise PermissionError
        return real(path)

    (tmp_path / "out/lost+found").mkdir(parents=True)
    monkeypatch.setattr(os, "scandir", scandir)
    assert [update(rows[:count])[0] for count in (4, 5, 5)] == [4, 1, 0]
