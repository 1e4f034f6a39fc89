import inspect
import re
import shlex
import subprocess
import sys

import pytest

import vox2d
from tests.support import cli, with_environment, write_csv, write_spots
from vox2d.cli import COMMANDS, _parser, main
from vox2d.keywords import BuildKeywords, TrainKeywords


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "vox2d", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "vox2d.cli" in loaded and not loaded & {"torch", "ray", "dask", "numba", "numpy"}


def test_the_program_builds_the_same_without_optional_libraries(tmp_path):
    spots = write_spots(tmp_path / "raw", 6)
    script = "import atexit, sys, vox2d.cli\natexit.register(lambda: print(*sys.modules))\n"
    script += "vox2d.cli.run_alone()"
    command = [sys.executable, "-c", script, "build", spots, tmp_path / "program", "--transform=2did"]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert loaded >= {"nibabel", "numba", "pyarrow"} and not loaded & {"pydicom", "scipy", "pandas"}
    vox2d.build_dataset(spots, tmp_path / "python", transforms=["2did"])
    assert len({vox2d.open_dataset(tmp_path / own).record.checksum for own in ("program", "python")}) == 1


@pytest.mark.parametrize("name", COMMANDS)
def test_every_help_has_an_example_that_parses(name, capsys):
    with pytest.raises(SystemExit):
        main([name, "--help"])
    example = shlex.split(capsys.readouterr().out.rpartition("example:")[2])
    assert example[:2] == ["vox2d", name] and _parser(name).parse_args(example[1:]).command


@pytest.mark.slow
def test_labels_print_on_a_terminal_that_lacks_their_letters(spots, tmp_path):
    row = {
        "id": 1,
        "patient": 1,
        "label": "é",
        "image": spots.parent / "0.nii",
        "mask": spots.parent / "mask.nii",
    }
    manifest = write_csv(tmp_path / "manifest.csv", [row])
    assert r"1 \xe9" in cli("check", manifest, env=with_environment(PYTHONIOENCODING="ascii"))


@pytest.mark.slow
def test_the_demo(tmp_path, capsys):
    assert main(["demo", str(tmp_path)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "synthetic" in lines[0] and lines[-1] == f"Report: {tmp_path}/study/report.html"
    assert vox2d.open_run(tmp_path / "study").metrics["auc"] > 0.8
    assert vox2d.verify_dataset(tmp_path / "datasets/brats") == []
    assert main(["demo", str(tmp_path / "raw")]) == 2


def test_editors_are_offered_every_setting():
    assert {*BuildKeywords.__annotations__, "source", "transforms"} == vox2d.BuildSettings.model_fields.keys()
    assert {*TrainKeywords.__annotations__, "transform"} == vox2d.TrainSettings.model_fields.keys()


def test_every_public_function_names_its_arguments_and_has_an_example():
    functions = [value for name in dir(vox2d) if inspect.isfunction(value := getattr(vox2d, name))]
    assert len(functions) > 10
    for function in [*functions, vox2d.Dataset.images, vox2d.Dataset.loader, vox2d.Volume.from_arrays]:
        described = re.findall(r"^ +([\w, ]+):", function.__doc__.partition("Args:")[2], re.M)
        assert set(inspect.signature(function).parameters) - {"self"} <= set(", ".join(described).split(", "))
        assert ">>>" in function.__doc__


@pytest.mark.slow
def test_the_gpu_check_tells_what_learns_from_what_fails(monkeypatch, capsys):
    from vox2d.demo import gpu_check

    monkeypatch.setattr(gpu_check, "WAYS", {"good": ["--learning-rate=0.01"], "bad": ["--shrink=2"]})
    assert main(["gpu", "--no-gpu", "--model=test_resnet", "--epochs=5", "--cases=40"]) == 1
    good, bad = capsys.readouterr().out.splitlines()
    assert good.endswith("learns the planted signal") and "fails: vox2d: --shrink" in bad


def test_the_program_ends_quietly_with_pytorchs_compiler_loaded():
    script = "import torch._dynamo, vox2d.cli; vox2d.cli.main = lambda: 0; vox2d.cli.run_alone()"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b""
