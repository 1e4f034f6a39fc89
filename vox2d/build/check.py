"""A dry run: read and convert every case, and keep nothing."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from vox2d.build.cohort import assemble
from vox2d.build.convert import Converted, convert
from vox2d.build.engines import open_engine
from vox2d.build.plan import Plan, fatal, open_raw
from vox2d.build.previous import Previous
from vox2d.build.recipe import Recipe
from vox2d.build.summary import Outcome
from vox2d.settings import BuildSettings
from vox2d.sources.case import Case, Source
from vox2d.storage import Location
from vox2d.transforms import Transform


def check_raw(
    raw: Location,
    settings: BuildSettings | None = None,
    *,
    source: str | Source | None = None,
    transforms: Sequence[str | Transform] | None = None,
    labels: Location | None = None,
    annotations: Location | None = None,
    engine: str | None = None,
    address: str | None = None,
    workers: int | None = None,
    **options: Any,
) -> Outcome:
    """What `build_dataset` would build, leave out or fail on. Writes nothing."""
    settings = BuildSettings.of(settings, **options)
    with open_engine(engine, address, workers) as pool:
        files = open_raw(raw, pool, labels, annotations)
        plan = Plan.of(recipe := Recipe.of(files, settings, source, transforms), files)
        results = pool.map(partial(_try, recipe), plan.cases, "Checking", if_fatal=fatal)
    cohort = assemble(
        zip(plan.cases, plan.stamps, results, strict=True), plan.skipped, Previous(), settings.seed
    )
    return Outcome(recipe.source.name, len(plan.cases), len(plan.cases), cohort.counts(), cohort.skipped)


def _try(recipe: Recipe, case: Case) -> Converted:
    return convert(recipe, case)._replace(chunks=[])
