"""Incremental builds, and what a build must never destroy."""

import json
import os
import resource
import shutil
import signal

import pytest

import vox2d
from tests.support import SMALL, SMALL_FLAGS, cli, files_of, start
from vox2d.build.lease import lease
from vox2d.storage import Folder

CASE = "HGG/Brats18_SYNTHETIC_000_1"


@pytest.fixture
def raw(brats, tmp_path):
    return shutil.copytree(brats, tmp_path / "raw")


@pytest.fixture
def build(raw, tmp_path):
    return lambda **options: vox2d.build_dataset(raw, tmp_path / "out", **SMALL | {"workers": 1} | options)


def folds(path):
    dataset = vox2d.open_dataset(path)
    return dict(zip(dataset.column("patient"), dataset.column("fold"), strict=True))


def test_only_new_and_changed_cases_are_converted_and_folds_stay(raw, build, tmp_path):
    shutil.move(raw / CASE, tmp_path / "aside")
    assert build().converted == 11
    before = folds(out := tmp_path / "out")
    assert build().converted == 0
    shutil.move(tmp_path / "aside", raw / CASE)
    assert build().converted == 1
    os.utime(next((raw / CASE).iterdir()), (0, 0))
    assert build().converted == 1 and len(list((out / ".build/cases").iterdir())) == 12
    grown = files_of(out)
    shutil.rmtree(out / ".build")
    build()
    assert files_of(out) == grown and before.items() < folds(out).items()


def test_a_failed_case_is_named_and_retried(raw, built, tmp_path):
    file, out = next((raw / CASE).glob("*t2.nii.gz")), tmp_path / "out"
    good = file.read_bytes()
    file.write_bytes(good[:-20])
    checked = json.loads(cli("check", raw, "--json", status=1))
    assert checked["samples"] == 11 and checked["skipped"][0]["file"] == str(file)
    assert str(file) in cli("build", raw, out, *SMALL_FLAGS, status=1)
    [skipped] = vox2d.open_dataset(out).skipped.to_pylist()
    assert skipped["status"] == "failed" and str(raw) not in skipped["reason"]
    assert "Converted 1 of 12" in cli("build", raw, out, *SMALL_FLAGS, status=1)
    file.write_bytes(good)
    assert "Converted 1 of 12" in cli("build", raw, out, *SMALL_FLAGS)
    assert vox2d.verify_dataset(out) == []


def test_other_settings_and_fewer_samples_need_overwrite(raw, build, tmp_path):
    build()
    before = files_of(out := tmp_path / "out")
    with pytest.raises(vox2d.Refused, match=r"level 3 -> 2.*--overwrite"):
        build(level=2)
    shutil.rmtree(raw / CASE)
    with pytest.raises(vox2d.Refused, match=r"drop 1 .*no longer in RAW"):
        build()
    assert files_of(out) == before
    (out / "notes.txt").write_text("mine")
    build(transforms=["slice"], overwrite=True)
    assert not any("hilbert" in name for name in files_of(out)) and (out / "notes.txt").exists()
    assert sorted(path.name for path in (out / "images.zarr").iterdir()) == ["slice", "zarr.json"]
    assert vox2d.verify_dataset(out) == []


def test_an_edited_card_is_kept_and_no_path_is_stored(raw, build, tmp_path):
    (raw / "HGG/Brats18_EMPTY_1_1").mkdir()
    for _ in range(2):
        with pytest.raises(vox2d.CasesFailed) as failed:
            build()
        assert failed.value.result.failed[0].file.startswith(str(raw))
    assert str(raw).encode() not in (tmp_path / "out/.build/outcome").read_bytes()
    (raw / "HGG/Brats18_EMPTY_1_1").rmdir()
    (tmp_path / "out/README.md").write_text("my terms")
    build()
    assert [copy.read_text() for copy in (tmp_path / "out/.build").glob("*.md")] == ["my terms"]


def test_the_old_dataset_stays_when_nothing_converts(raw, build, tmp_path):
    build()
    before = files_of(tmp_path / "out")
    for file in raw.rglob("*seg.nii.gz"):
        file.write_bytes(b"")
    with pytest.raises(vox2d.CasesFailed, match="nothing was built"):
        build(overwrite=True)
    assert files_of(tmp_path / "out") == before


def test_other_folders_and_raw_are_never_written(raw, tmp_path):
    (other := tmp_path / "other").mkdir()
    (other / "dataset.json").write_text('{"name": "Task01"}')
    before = files_of(tmp_path)
    for out in (other, other / "dataset.json", raw, raw / "out", tmp_path):
        with pytest.raises(vox2d.Refused):
            vox2d.build_dataset(raw, out, overwrite=True)
    assert files_of(tmp_path) == before and not list(tmp_path.rglob(".build"))


def test_two_builds_at_once(brats, built, tmp_path):
    with lease(Folder.at(tmp_path)):
        assert "another vox2d job" in cli("build", brats, tmp_path, status=2)
    builds = [start("build", brats, tmp_path, *SMALL_FLAGS) for _ in range(2)]
    outputs = [process.communicate()[0] for process in builds]
    assert sorted(process.returncode for process in builds) in ([0, 0], [0, 2]), outputs
    assert files_of(tmp_path) == files_of(built)


def test_a_full_disk_is_named_and_the_build_goes_on_later(brats, built, tmp_path):
    def no_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    assert "disk is full" in cli("build", brats, tmp_path, *SMALL_FLAGS, status=2, preexec_fn=no_room)
    cli("build", brats, tmp_path, *SMALL_FLAGS)
    assert files_of(tmp_path) == files_of(built)


def test_a_config_file_and_flags(brats, built, tmp_path):
    (config := tmp_path / "settings.yaml").write_text("transforms: [2did, hilbert]\nlevel: 5\n")
    cli("build", brats, tmp_path / "out", "--config", config, "--level=3")
    assert files_of(tmp_path / "out") == files_of(built)
    for flag, cause in [
        ("--level=9", "level='9'"),
        ("--transform=x", "Choose from"),
        ("--consensus=union", "lidc"),
    ]:
        assert cause in cli("build", brats, tmp_path / "no", flag, status=2)
    assert not (tmp_path / "no").exists()


@pytest.mark.parametrize("source", ["brats", "lidc", "spots"])
def test_every_transform_works_on_every_source(source, request, tmp_path):
    names = ["2did", "hilbert", "slice", "montage"]
    vox2d.build_dataset(request.getfixturevalue(source), tmp_path, transforms=names, level=4, workers=1)
    dataset = vox2d.open_dataset(tmp_path)
    assert [dataset.images(name).shape[2:] for name in names[1:]] == [(64, 64), (16, 16), (64, 64)]
    assert all(dataset.images(name)[0].any() for name in names) and vox2d.verify_dataset(tmp_path) == []
