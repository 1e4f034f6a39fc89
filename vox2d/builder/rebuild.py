"""The work of a build that has something to do: convert, assemble the cohort, publish."""

from collections.abc import Mapping

from vox2d.builder.cohort import Cohort, assemble
from vox2d.builder.converting import Converter
from vox2d.builder.current import Current, whole_marks
from vox2d.builder.last_build import LastBuild, tidy
from vox2d.builder.plan import Plan
from vox2d.builder.previous import Previous
from vox2d.builder.publish import publish
from vox2d.builder.summary import BuildSummary
from vox2d.errors import counted, some
from vox2d.progress import log
from vox2d.runtime.engines import Engine
from vox2d.runtime.work_folder import WorkFolder

GivenFolds = Mapping[str, int] | None


def rebuild(
    engine: Engine,
    work: WorkFolder,
    plan: Plan,
    current: Current,
    given_folds: GivenFolds,
    overwrite: bool,
) -> BuildSummary:
    recipe = plan.recipe
    previous = Previous.read(work, current)
    if current.dataset and (damaged := sorted(current.dataset.record.files.keys() - current.whole)):
        log.warning(f"Missing or changed in OUT, and so to be written anew: {some(damaged)}")
    previous.refuse_foreign_arrays(recipe.transform_stamps)
    if not overwrite:
        previous.refuse_other(recipe.settings)
    if previous.settings.get("seed", recipe.seed) != recipe.seed:
        log.warning(
            "The patients in OUT keep their folds. For folds from another seed, build into a new folder"
        )
    log.info(
        f"{recipe.source.name}: {counted(len(plan.cases), 'case')} -> {', '.join(recipe.transform_stamps)}"
    )
    cohort, converter, summary = make_cohort(engine, plan, work, previous, given_folds)
    if previous.rows:
        previous.check_loss({row["key"]: row["label"] for row in cohort.rows}, cohort.skipped, overwrite)
    if not cohort.rows:
        return summary
    dataset = publish(engine, work, plan, cohort, converter, previous)

    tidy(work)
    contents, has_failures = {}, False
    for signature, conversion in zip(plan.signatures, converter.conversions, strict=True):
        contents[signature] = conversion.content
        has_failures |= conversion.failed
    work.save("contents", contents)
    request = "" if has_failures else plan.digest(given_folds)
    skipped = [skip.without_path() for skip in cohort.skipped]
    verified = whole_marks(dataset)
    work.save("last-build", LastBuild(request, dataset.record.checksum, skipped, cohort.notes, verified))
    return summary


def make_cohort(
    engine: Engine, plan: Plan, work: WorkFolder | None, previous: Previous, given_folds: GivenFolds
) -> tuple[Cohort, Converter, BuildSummary]:
    """All of a build but the publishing. Without a `work` folder, nothing is written."""
    spellings = plan.spellings(previous.ledger.classes)
    spellings.refuse_if_merged_into_one()
    if not spellings.classes <= set(previous.ledger.classes):
        spellings.refuse_if_measurements()
    converter = Converter(engine, plan, work, previous)
    converter.convert(seen=(work.load("contents") if work else None) or {})
    cohort = assemble(plan.with_classes(spellings), converter.conversions, previous, given_folds)
    cases, fresh = len(plan.cases), len(converter.fresh)
    summary = BuildSummary(plan.recipe.source.name, cases, fresh, cohort.counts, cohort.skipped, cohort.notes)
    return cohort, converter, summary
