"""A study's training: score the candidates, choose, and train the choice on all but the test patients."""

from collections.abc import Mapping
from dataclasses import replace

from vox2d.dataset.reader import Dataset
from vox2d.errors import Refused
from vox2d.models.run import CHOSEN, Run, RunRecord, open_run
from vox2d.progress import log
from vox2d.runtime.engines import Engine
from vox2d.runtime.state import STATE
from vox2d.settings import TrainSettings
from vox2d.storage import Folder
from vox2d.study.chosen import write_chosen
from vox2d.study.plan import StudyPlan, values_of
from vox2d.study.record import FINAL, RUNS
from vox2d.study.selection import Selection, select
from vox2d.study.trials import Trial, Trials
from vox2d.train.job import Diverged
from vox2d.train.plan import TrainingPlan, plan_training


def plan_candidates(dataset: Dataset, plan: StudyPlan, weights: str | None) -> dict[str, TrainingPlan]:
    """Refuses now what would fail in a trial. The test folds are locked away from each."""
    plans = {}
    for name in plan.candidates:
        settings = plan.settings_of(name).with_test_folds()
        if not settings.cv and (not settings.val_folds or set(settings.val_folds) & set(settings.test_folds)):
            raise Refused("candidates are scored by cv, or on val_folds that are none of the test_folds")
        choosing = TrainSettings.of(
            settings,
            locked_folds=(*settings.locked_folds, *settings.test_folds),
            test_folds=() if settings.cv else settings.val_folds,
            val_folds=(),
            seeds=1,
        )
        plans[name] = plan_training(dataset, choosing, own_weights=bool(weights))
        _final_plan(dataset, plan, name, 0, weights)
    for own in {own.settings.model: own for own in plans.values()}.values():
        own.fetch_weights(weights)
    return plans


def train_and_choose(
    engine: Engine, trials: Trials, plan: StudyPlan, plans: Mapping[str, TrainingPlan]
) -> tuple[dict[str, Run], Selection, Run]:
    """The candidates that did not diverge, the choice among them, and the chosen run."""
    dataset, work = trials.dataset, trials.work
    seeds = TrainSettings.of(values_of(plan.training)).seeds
    a_final = Trial.of(_final_plan(dataset, plan, next(iter(plans)), 0, trials.weights))
    candidates = {f"{RUNS}/{name}": Trial.of(own) for name, own in plans.items()}
    finished = trials.finish(engine, candidates, later=seeds * a_final.cost)
    runs = {name: run for name, run in zip(plans, finished.values(), strict=True) if run}
    if not runs:
        raise Diverged("training diverged for every candidate. Try a lower learning_rate")
    selection, folder = select(runs, most_networks=seeds), Folder(work / CHOSEN)
    if not RunRecord.is_finished_in(folder):
        log.info(f"Chose {' + '.join(selection.members)}, which now trains on all but the test patients")
        each = seeds // max(1, sum(bool(plans[name].takes) for name in selection.members))
        finals = [
            {
                f"{STATE}/{FINAL}/{name}-{seed}": Trial.of(
                    _final_plan(dataset, plan, name, seed, trials.weights)
                )
                for seed in range(each if plans[name].takes else 1)
            }
            for name in selection.members
        ]
        # Only their average's score on the test patients is ever shown.
        done = replace(trials, shows_scores=False).finish(
            engine, {n: t for own in finals for n, t in own.items()}
        )
        if None in done.values():
            raise Diverged("the chosen model's training diverged. Try a lower learning_rate")
        write_chosen(dataset, folder, [[open_run(work / name) for name in own] for own in finals])
    work.clear(FINAL)
    return runs, selection, open_run(folder.url)


def _final_plan(dataset: Dataset, plan: StudyPlan, name: str, seed: int, weights: str | None) -> TrainingPlan:
    settings = plan.settings_of(name)
    final = TrainSettings.of(settings, cv=None, val_folds=(), seeds=1, seed=settings.seed + seed)
    return plan_training(dataset, final, own_weights=bool(weights))
