"""`vox2d report`: find or write the page of a dataset, a run or a sweep."""

from vox2d.build.engines import open_engine
from vox2d.build.plan import Plan, open_raw
from vox2d.build.recipe import Recipe
from vox2d.dataset.reader import Dataset, open_dataset
from vox2d.dataset.table import make_key
from vox2d.errors import CaseError, Refused
from vox2d.progress import log
from vox2d.report.dataset import dataset_page, gallery_rows
from vox2d.report.gallery import Picture
from vox2d.report.page import page_url
from vox2d.report.pictures import scan_plane
from vox2d.report.run import run_page
from vox2d.sources.case import Sample
from vox2d.storage import Folder, Location, is_local, write
from vox2d.train.run import RunRecord, open_run

PAGE = "report.html"


def write_report(
    path: Location,
    *,
    raw: Location | None = None,
    annotations: Location | None = None,
    out: Location | None = None,
) -> str:
    """The place of the page. With `raw` it shows the scans too, and is written outside the dataset."""
    folder = Folder.at(path)
    if raw:
        name = folder.url if is_local(folder.url) else folder.url.rpartition("/")[2]
        if (url := page_url(out or f"{name}-scans.html")).startswith(f"{folder.url}/"):
            raise Refused(
                "a page with the scans must not lie in the dataset, which may be shared. Choose another --out"
            )
        dataset = open_dataset(path)
        write(url, dataset_page(dataset, _scans(dataset, raw, annotations)))
        return url
    if folder.has("sweep.json"):
        page = folder.read(PAGE)
    elif folder.has(RunRecord.FILE):
        run = open_run(path)
        page = (
            folder.read(PAGE)
            if folder.has(PAGE)
            else run_page(run.record.settings, run.metrics, run.predictions.to_pylist())
        )
    else:
        dataset = open_dataset(path)
        page = dataset.read(PAGE) if folder.has(PAGE) else dataset_page(dataset)
    url = page_url(out) if out else folder / PAGE
    if out or not folder.has(PAGE):
        write(url, page)
    return url


def _scans(dataset: Dataset, raw: Location, annotations: Location | None) -> dict[int, Picture]:
    rows = gallery_rows(dataset)
    row_of = dict(zip(dataset.column("key")[rows], rows, strict=True))
    wanted = set(dataset.column("case")[rows])
    with open_engine("local", None, None) as engine:
        files = open_raw(raw, engine, None, annotations)
        plan = Plan.of(Recipe.of(files, dataset.record.settings, transforms=["slice"]), files)
    pictures = {}
    for case in (case for case in plan.cases if case.name in wanted):
        try:
            for sample in plan.recipe.source.load(case):
                if isinstance(sample, Sample) and (key := make_key(case.name, sample.part)) in row_of:
                    pictures[row_of[key]] = Picture("the scan and its mask", scan_plane(sample.volume))
        except CaseError as error:
            log.warning(f"{case.name}: {error.reason} ({error.file})")
    if not pictures:
        raise Refused(
            f"{files.url} holds none of the scans that the page shows. Give the RAW that built the dataset"
        )
    return pictures
