"""The manual's commands and snippets, in its order, on synthetic scans."""

import doctest
import inspect
import re
import runpy
import shlex
import shutil
import sys

import nibabel
import numpy as np
import openpyxl
import pytest
import yaml

import vox2d
from tests.formats import writers
from tests.support import QUICK_FLAGS, ROOT, manifest_rows, read_csv, write_csv
from vox2d.cli import COMMANDS, _parser, main
from vox2d.dataset.images import Images
from vox2d.models.run import Run

PAGES = [ROOT / "README.md"]
PAGES += [ROOT / name for name in re.findall(r"^\| \[.*\]\((docs/.*\.md)\)", PAGES[0].read_text(), re.M)]
QUICKLY = [*QUICK_FLAGS, "--epochs=1"]


@pytest.fixture(scope="module")
def home(brats, lidc, spots, tmp_path_factory):
    """A folder with the data that the pages name."""
    data = tmp_path_factory.mktemp("docs") / "data"
    for name, folder in {"BraTS2018": brats, "LIDC-IDRI": lidc, "scans": spots.parent}.items():
        shutil.copytree(folder, data / name)
    for name, count in {"manifest.csv": 24, "new.csv": 1}.items():
        write_csv(data / "scans" / name, [row | {"age": n} for n, row in enumerate(read_csv(spots)[:count])])
    write_csv(
        data / "labels.csv", [{"id": case.name, "label": case.parent.name} for case in brats.glob("*/*")]
    )
    (data / "outside").mkdir()
    write_csv(data / "outside/manifest.csv", manifest_rows(spots)[100:])
    write_export(data)
    shapes = np.random.default_rng(0).random((20, 8, 8, 8)) > 0.5
    np.savez(data / "vesselmnist3d_64.npz", images=shapes, labels=np.arange(20) % 2)
    (data / "npz").mkdir()
    image, mask = (nibabel.load(spots.parent / name).get_fdata() for name in ("1.nii", "mask.nii"))
    np.savez(data / "npz/first.npz", image=image, mask=mask, label="spot")
    return data.parent


def write_export(data):
    """The hospital's export of own-data.md, with that page's own manifest."""
    page, export = (ROOT / "docs/own-data.md").read_text(), data / "export"
    writers.write(export / "p1/CT", *writers.slices(writers.ct()))
    structures = {"GTV": list(writers.runs(writers.LESION)), "Node": list(writers.runs(writers.OTHER))}
    writers.write(export / "p1/RS.dcm", writers.rtstruct(structures))
    for number in (2, 3):
        writers.write(export / "p2", *writers.slices(writers.ct(number), series=number, SeriesNumber=number))
    writers.itk(export / "p2/tumour.seg.nrrd", writers.LESION)
    (export / "manifest.csv").write_text(re.search(r"```csv\n(.*?)```", page, re.S)[1])
    book = openpyxl.Workbook()
    for row in (["Patient no.", "Histology"], ["p1", "sarcoma"], ["p2", "lipoma"]):
        book.active.append(row)
    book.save(data / "clinic.xlsx")


def follow(line):
    """Commands that need a cluster are only parsed. Those in tests/cluster run on one."""
    program, *words = shlex.split(line, comments=True)
    if program == "vox2d" and "s3://" in line:
        _parser(words[0]).parse_args(words)
    elif program == "vox2d":
        assert (
            main(
                words
                + {"train": QUICKLY, "sweep": QUICKLY, "study": [*QUICKLY, "--level=3"]}.get(words[0], [])
            )
            == 0
        ), line
    elif program == "make":
        assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
    else:
        assert all((ROOT / word).exists() for word in words if word.endswith((".py", ".yaml")))


def follow_page(page):
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.S):
        if language == "python":
            exec(block, {"__name__": "__main__"})
        elif language == "yaml":
            assert yaml.safe_load(block)
        elif language == "sh":
            for line in block.splitlines():
                follow(line)


@pytest.mark.slow
def test_the_manual_and_then_the_docstrings_examples(home, monkeypatch):
    monkeypatch.chdir(home)
    assert set(PAGES[1:]) == set(ROOT.glob("docs/*.md"))
    for page in PAGES:
        follow_page(page)
    assert vox2d.open_dataset("datasets/npz").images("histogram")[0].sum() == 12**3
    assert list(vox2d.open_dataset("datasets/clinic").column("label")) == ["sarcoma", "sarcoma", "lipoma"]
    modules = {getattr(getattr(vox2d, name), "__module__", "vox2d") for name in dir(vox2d)}
    results = [doctest.testmod(sys.modules[module]) for module in sorted(modules)]
    assert sum(result.attempted for result in results) > 20 and not any(result.failed for result in results)


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(ROOT.glob("tests/fixtures/manual-*.md")), ids=lambda page: page.stem)
def test_what_a_released_manual_showed_still_runs(home, tmp_path, monkeypatch, page):
    (tmp_path / "data").symlink_to(home / "data")
    monkeypatch.chdir(tmp_path)
    follow_page(page)
    assert vox2d.open_run("runs/quick").metrics["samples"] and (tmp_path / "answers.csv").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_flags_exist(page):
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (target := page.parent / path).exists()
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower().replace("-", " ")
    helps = " ".join(
        _parser(name)._subparsers._group_actions[0].choices[name].format_help() for name in COMMANDS
    )
    assert set(re.findall(r"`(--[a-z-]+)", page.read_text())) <= set(re.findall(r"--[a-z-]+", helps))


@pytest.mark.slow
def test_the_job_scripts(home, monkeypatch, capsys):
    def script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        try:
            runpy.run_path(str(ROOT / name))
        except SystemExit as stop:
            assert stop.code == 0

    monkeypatch.chdir(home)
    script("pipelines/brats_2did_unscaled.py", "data/BraTS2018", "jobs/brats")
    script("training/brats_resnet50.py", "jobs/brats", "jobs/resnet", *QUICKLY)
    assert vox2d.open_run("jobs/resnet").settings.optimizer == "rmsprop"
    script("pipelines/nodules_level5.py", "data/LIDC-IDRI", "jobs/nodules")
    script("training/nodules_resnet18.py", "jobs/nodules", "jobs/recipe", *QUICKLY)
    for name, raw in {
        "medmnist": "vesselmnist3d_64.npz",
        "nodules_planes": "LIDC-IDRI",
        "nodules_slice": "LIDC-IDRI",
    }.items():
        script(f"pipelines/{name}.py", f"data/{raw}", f"jobs/{name}")
        script(f"training/{name}.py", f"jobs/{name}", f"jobs/{name}-run", *QUICKLY)
        assert len(vox2d.open_run(f"jobs/{name}-run").metrics["seeds"]["each"]) == 3
    script("pipelines/lidc_hilbert.py", "data/LIDC-IDRI", "jobs/lidc", "--level=4")
    script("training/lidc_inception.py", "data/LIDC-IDRI", "jobs/lidc", "jobs/inception", *QUICKLY)
    assert re.search(r"(?s)McNemar.*first reader's outlines alone: \d of 2", capsys.readouterr().out)


def test_the_page_on_python_lists_every_public_name():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/api.md").read_text()))
    assert set(dir(vox2d)) - listed == {"__version__"}


def test_every_public_signature_can_be_inspected():
    """Annotations are evaluated only then, and fail on a name that is imported for type checking alone."""
    public = [getattr(vox2d, name) for name in dir(vox2d) if not name.startswith("_")]
    public += [Run, Images]
    public += [
        member
        for kind in public
        if inspect.isclass(kind)
        for name, member in vars(kind).items()
        if name[0] != "_"
    ]
    assert len([inspect.signature(one) for one in public if inspect.isfunction(one)]) > 30
