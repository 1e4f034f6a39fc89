"""A whole study: measure, plan, build, try the candidates, choose, test once, report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from vox2d.builder.pipeline import build_dataset
from vox2d.builder.plan import open_raw
from vox2d.builder.previous import Previous
from vox2d.builder.recipe import Recipe, stamp
from vox2d.builder.settings import BuildSettings
from vox2d.builder.splits import read_splits
from vox2d.dataset.names import REPORT
from vox2d.dataset.reader import open_dataset
from vox2d.dataset.salvage import surviving_ledger
from vox2d.errors import CasesFailed, Refused
from vox2d.keywords import StudyKeywords
from vox2d.models.results import METRICS
from vox2d.models.run import CHOSEN, Run
from vox2d.progress import log
from vox2d.report.results import json_bytes
from vox2d.runtime.engines import open_engine
from vox2d.runtime.engines.workers import PROCESSES_PER_GPU
from vox2d.runtime.work_folder import WorkFolder, claim, output_folder, refuse_nested
from vox2d.settings import TrainSettings
from vox2d.sources import recognise, source_kind
from vox2d.storage import Folder, Location, absolute
from vox2d.study.findings import Findings
from vox2d.study.plan import PLAN, Effort, StudyPlan
from vox2d.study.planning import Flags, find_plan, work_out
from vox2d.study.record import StudyRecord, clear_stale
from vox2d.study.survey import Survey
from vox2d.study.training import plan_candidates, train_and_choose
from vox2d.study.trials import Trials, trial_engine
from vox2d.train.job import FIRST_WEIGHTS, shared_weights
from vox2d.train.record import weights_checksum

DATASET = "dataset"


@dataclass(frozen=True)
class Study:
    folder: Folder
    plan: StudyPlan
    findings: Findings | None = None  # None after a dry run

    @property
    def chosen(self) -> Run:
        return self._found().chosen

    @property
    def metrics(self) -> dict[str, Any]:
        """As in metrics.json."""
        return self._found().metrics()

    def _found(self) -> Findings:
        if self.findings is None:
            raise Refused("a dry run has only a plan")
        return self.findings

    def __str__(self) -> str:
        if self.findings is None:
            return f"Change {self.folder / PLAN} if you like, and run the command again without --dry-run"
        return f"{self.findings}\nModel: {self.folder / CHOSEN}\nReport: {self.folder / REPORT}"


def run_study(
    raw: Location,
    out: Location,
    *,
    effort: Effort | None = None,
    config: Location | None = None,
    dry_run: bool = False,
    source: str | None = None,
    transforms: Sequence[str] | None = None,
    labels: Location | None = None,
    annotations: Location | None = None,
    splits: Location | None = None,
    engine: str | None = None,
    address: str | None = None,
    workers: int | None = None,
    gpu: bool | None = None,
    weights: Location | None = None,
    overwrite: bool = False,
    **options: Unpack[StudyKeywords],
) -> Study:
    """From raw scans to the best model and its score on test patients, or finish a stopped study.

    Args:
        raw: A BraTS or LIDC-IDRI folder, a manifest or an .npz; a path or a URL.
        out: A new folder, or a study to finish.
        effort: "quick", the default, suits a laptop. "full" suits a GPU, and adds the 3D network, larger
            models and more seeds.
        config: A plan to follow. By default the folder's plan.yaml, or else one from the cohort.
        dry_run: Only write the plan.
        transforms: The images that networks are tried on.
        source, labels, annotations, splits, engine, address, workers: As for `build_dataset`.
        gpu, weights: As for `train_model`.
        overwrite: Replace the results of another plan, or of other scans.
        options: Any setting of a build or a training. It wins over the plan.

    Raises:
        CasesFailed: Some cases failed. The study is made without them.

    Example:
        >>> study = run_study("data/scans/manifest.csv", "studies/plan", dry_run=True)
        >>> study.plan.build["level"].value
        4
    """
    if effort not in (None, "quick", "full"):
        raise Refused(f"the effort is quick or full, not {effort!r}")
    named = {"source": source, "transforms": [transforms] if isinstance(transforms, str) else transforms}
    flags, folder = Flags.of({n: v for n, v in named.items() if v} | dict(options)), output_folder(out)
    refuse_nested(absolute(raw), folder.url)

    def new_plan(effort: Effort, flags: Flags) -> StudyPlan:
        log.info("Measuring the cohort")
        asked = TrainSettings.of(flags.training)
        with open_engine(engine, address, workers) as pool:
            files = open_raw(raw, pool, labels, annotations)
            kept = source_kind(flags.build.get("source") or recognise(files)).keeping(
                files, asked.target, flags.build.get("keep_columns", ())
            )
            recipe = Recipe.of(files, BuildSettings.of(flags.build, **kept))
            previous = Previous(ledger=surviving_ledger(Folder(folder / DATASET), None))  # folds never move
            survey = Survey.of(pool, files, recipe, previous, read_splits(splits) if splits else None, asked)
        return work_out(survey, effort, flags, kept, own_weights=bool(weights))

    with claim(folder, StudyRecord.KIND) as work:
        plan = find_plan(work, config, effort, flags, new_plan, overwrite)
        log.info(f"{plan.cohort}\nThe plan ({work / PLAN}):\n{plan.to_yaml()}".lstrip())
        if dry_run:
            return Study(folder, plan)
        failed = None
        try:
            build_dataset(
                raw,
                work / DATASET,
                plan.build_settings(),
                labels=labels,
                annotations=annotations,
                splits=splits,
                engine=engine,
                address=address,
                workers=workers,
                overwrite=overwrite,
            )
        except CasesFailed as error:
            if not error.result.counts.samples:
                raise
            failed = error
        findings = _findings(work, plan, engine, address, workers, gpu, weights, overwrite)
        findings.report().write(work)
        work.write(METRICS, json_bytes(findings.metrics()))
    study = Study(folder, plan, findings)
    if failed:
        log.info(study)
        raise CasesFailed(str(failed), study)
    return study


def _findings(
    work: WorkFolder,
    plan: StudyPlan,
    engine: str | None,
    address: str | None,
    workers: int | None,
    gpu: bool | None,
    weights: Location | None,
    overwrite: bool,
) -> Findings:
    dataset, first_weights = open_dataset(work / DATASET), absolute(weights) if weights else None
    plans, record = plan_candidates(dataset, plan, first_weights), StudyRecord.read(work)
    settings = {name: plan.settings_of(name).plain() | {"compile": None} for name in plans}
    request = stamp(dataset.record.identity, settings, weights_checksum(first_weights))
    if request != record.request:
        scorings = record.scorings + work.has(f"{CHOSEN}/{METRICS}")
        clear_stale(work, dataset, plans, first_weights, overwrite)
        record = record.model_copy(update={"request": request, "scorings": scorings})
        work.write(record.FILE, record.to_bytes())
    with trial_engine(engine, address, workers, gpu, PROCESSES_PER_GPU) as (pool, cores):
        trials = Trials(dataset, work, shared_weights(work, weights), gpu, cores)
        candidates, selection, chosen = train_and_choose(pool, trials, plan, plans)
    work.clear(FIRST_WEIGHTS)
    return Findings(plan, candidates, selection, chosen, dataset, record.scorings + 1)
