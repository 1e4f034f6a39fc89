"""A whole build: plan, convert what is not staged yet, publish."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from vox2d.build.cohort import assemble
from vox2d.build.convert import Converted, convert
from vox2d.build.engines import Engine, lasting_folder, open_engine
from vox2d.build.lease import Lease, lease
from vox2d.build.plan import Plan, fatal, open_raw
from vox2d.build.previous import Previous, check_target, keep_edited_card
from vox2d.build.publish import publish
from vox2d.build.recipe import Recipe
from vox2d.build.staging import Staging
from vox2d.build.summary import Outcome
from vox2d.dataset.reader import Dataset
from vox2d.dataset.record import Record
from vox2d.dataset.verify import damage, strays
from vox2d.errors import CasesFailed, Damaged, Refused
from vox2d.progress import log
from vox2d.settings import BuildSettings
from vox2d.sources.case import Case, Skipped, Source
from vox2d.storage import Location, absolute, is_local
from vox2d.transforms import Transform


def build_dataset(
    raw: Location,
    out: Location,
    settings: BuildSettings | None = None,
    *,
    source: str | Source | None = None,
    transforms: Sequence[str | Transform] | None = None,
    labels: Location | None = None,
    annotations: Location | None = None,
    engine: str | None = None,
    address: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Outcome:
    """Convert the scans in `raw` into a dataset in `out`, or bring that dataset up to date.

    `options` are fields of BuildSettings. If some cases fail, the dataset is written without
    them and CasesFailed is raised.
    """
    started = time.monotonic()
    settings, folder = BuildSettings.of(settings, **options), lasting_folder(out)
    check_target(absolute(raw), folder)
    with open_engine(engine, address, workers) as pool:
        files = open_raw(raw, pool, labels, annotations)
        files.remembered = Staging(folder).load("headers") or {}
        plan = Plan.of(Recipe.of(files, settings, source, transforms), files)
        with lease(folder) as held:
            held.check_shared(pool)
            if files.headers_read != files.remembered:
                Staging(folder).save("headers", files.headers_read)
            outcome = _up_to_date(pool, held, plan) or _build(pool, held, plan, overwrite)
    log.info(outcome)
    if not outcome.counts.samples and not outcome.failed:
        raise Refused("the rules leave out every case, so no dataset was written")
    if outcome.counts.samples:
        took = time.monotonic() - started
        log.info(f"Converted {outcome.converted:,} of {outcome.cases:,} cases in {took:.1f} s: {folder.url}")
    if outcome.failed:
        rest = (
            "skipped.parquet lists them, and a rerun retries them"
            if outcome.counts.samples
            else "nothing was built"
        )
        raise CasesFailed(f"{len(outcome.failed):,} of the cases failed; {rest}", outcome)
    return outcome


def _up_to_date(engine: Engine, held: Lease, plan: Plan) -> Outcome | None:
    """The last build's outcome, if it had the same plan and all its files are whole."""
    last = Staging(held.folder).load("outcome")
    with suppress(Damaged, Refused):
        dataset = Dataset(held.folder, Record.read(held.folder))
        if last and (last["plan"], last["dataset"]) == (plan.digest, dataset.record.checksum):
            damaged = engine.map(
                partial(damage, dataset), list(dataset.record.files), "Checksums", light=True
            )
            if not any(damaged) and not strays(dataset):
                with_files = {skip[:3]: skip for skip in plan.skipped}
                skipped = [with_files.get(tuple(skip), Skipped(*skip)) for skip in last["skipped"]]
                return Outcome(plan.recipe.source.name, len(plan.cases), 0, dataset.record.counts, skipped)
    return None


def _build(engine: Engine, held: Lease, plan: Plan, overwrite: bool) -> Outcome:
    recipe, staging, previous = plan.recipe, Staging(held.folder), Previous.read(held.folder)
    if not overwrite:
        previous.refuse_other(recipe.settings)
    log.info(f"{len(plan.cases):,} {recipe.source.name} cases -> {', '.join(recipe.settings.transforms)}")
    tasks = list(zip(plan.cases, plan.stamps, strict=True))
    results = engine.map(
        partial(_stage, recipe, held), tasks, "Converting", if_fatal=lambda t: (fatal(t[0]), True)
    )
    converted = [(*task, result) for task, (result, _) in zip(tasks, results, strict=True)]
    cohort = assemble(converted, plan.skipped, previous, recipe.settings.seed)
    if not overwrite:
        previous.refuse_loss(cohort.rows, cohort.skipped)
    if cohort.rows:
        keep_edited_card(held.folder)
        publish(engine, held, cohort, recipe.settings)
        engine.map(held.folder.remove, staging.cases_other_than(plan.stamps), "Tidying", light=True)
        if not any(result.failed for result, _ in results):  # or the next run has something to retry
            checksum, skipped = Record.read(held.folder).checksum, [skip[:3] for skip in cohort.skipped]
            staging.save("outcome", {"plan": plan.digest, "dataset": checksum, "skipped": skipped})
    fresh = sum(is_fresh for _, is_fresh in results)
    return Outcome(recipe.source.name, len(tasks), fresh, cohort.counts(), cohort.skipped)


def _stage(recipe: Recipe, held: Lease, task: tuple[Case, str]) -> tuple[Converted, bool]:
    """On a worker: a case without its images, and whether it had to be converted."""
    (case, stamp), staging = task, Staging(held.folder)
    if staged := staging.load_case(stamp):
        return staged._replace(chunks=[]), False
    if not (converted := convert(recipe, case)).failed:
        if is_local(held.folder.url):
            held.check()  # a node that joined late may not have the shared disk
        staging.save_case(stamp, converted)
    return converted._replace(chunks=[]), True
