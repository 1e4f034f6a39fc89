"""On the driver: read RAW with a run's own settings, and share the predicting out among workers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain
from typing import Any

from vox2d.builder.convert import failure
from vox2d.builder.plan import Plan
from vox2d.builder.recipe import Recipe
from vox2d.builder.refresh import KILLS_ITS_WORKER
from vox2d.builder.settings import BuildSettings
from vox2d.errors import CaseError, Refused
from vox2d.keywords import RegionKeywords
from vox2d.models.inputs import transform_choices
from vox2d.models.run import Run
from vox2d.models.targets import Classes
from vox2d.predict.predictor import CaseAnswers, CasePredictor
from vox2d.progress import log
from vox2d.runtime.engines import Engine, choose_engine, open_engine
from vox2d.runtime.engines.base import in_order
from vox2d.runtime.engines.batching import Batching
from vox2d.runtime.engines.workers import (
    PREDICTING_BYTES,
    PROCESSES_PER_GPU,
    has_nvidia_driver,
    usable_workers,
)
from vox2d.sources import SourceLike, recognise, source_kind
from vox2d.sources.base import TrainedOn
from vox2d.sources.case import Case
from vox2d.sources.raw import Raw
from vox2d.sources.sharing import by_scan, scan_bytes
from vox2d.transforms import TRANSFORMS, TransformLike, is_built_in

FEW_SCANS = 128
FEW_SMALL_SCANS, SMALL_SCANS_BYTES = 256, 32 << 20  # of all of them together


@dataclass(frozen=True)
class Workers:
    """As the user asked for them."""

    engine: str | None
    address: str | None
    count: int | None

    @property
    def is_local(self) -> bool:
        return choose_engine(self.engine, self.count) == "local"

    @property
    def gpu(self) -> bool | None:
        """A cluster's tasks hold no GPU, so they must not use one."""
        return None if self.is_local else False

    def open(self) -> AbstractContextManager[Engine]:
        count = self.count
        if self.is_local and count is None:
            count = usable_workers(PREDICTING_BYTES)
            count = min(count, PROCESSES_PER_GPU) if has_nvidia_driver() else count
        return open_engine(self.engine, self.address, count)

    def map[T](
        self,
        engine: Engine,
        function: Callable[[list[Any]], list[T]],
        items: Sequence[Any],
        sizes: Sequence[int],
        if_fatal: Callable[[Any], T] | None = None,
    ) -> list[T]:
        if self.is_local and self.count is None and _are_few(sizes):
            return function(list(items)) if items else []
        batching = Batching(len(items), sizes=sizes)
        return in_order(engine.map_batches(function, items, "Predicting", batching, if_fatal))

    def answer(self, engine: Engine, predictor: CasePredictor, cases: Sequence[Case]) -> list[CaseAnswers]:
        """For each case, in order."""

        def killed_its_worker(group: Sequence[Case]) -> list[CaseAnswers]:
            return [CaseAnswers([], [failure(case, CaseError(KILLS_ITS_WORKER))]) for case in group]

        numbers = by_scan(range(len(cases)), cases.__getitem__)
        groups = [[cases[number] for number in own] for own in numbers]
        results = self.map(engine, predictor, groups, list(map(scan_bytes, groups)), killed_its_worker)
        by_number = dict(zip(chain(*numbers), chain(*results), strict=True))
        return [by_number[number] for number in range(len(cases))]


def _are_few(sizes: Sequence[int]) -> bool:
    """Whether scans of these sizes take less time than workers need to load PyTorch."""
    return len(sizes) <= (FEW_SMALL_SCANS if sum(sizes) <= SMALL_SCANS_BYTES else FEW_SCANS)


def plan_for(
    run: Run,
    raw: Raw,
    source: str | SourceLike | None,
    own: TransformLike | None,
    options: Mapping[str, Any],
) -> Plan:
    """RAW's cases, to be converted as the run's training samples were."""
    built, choices = run.record.dataset_settings, transform_choices(run.record, own)
    for name, choice in choices.items():
        if isinstance(choice, str) and not is_built_in(name, built):
            raise Refused(
                f"the run was trained on your own transform {name}. In Python, pass its object as `transform`"
            )
    image_options = {option for kind in TRANSFORMS.values() for option in kind.Options.model_fields}
    if fixed := sorted(options.keys() & image_options - RegionKeywords.__annotations__.keys()):
        raise Refused(f"{fixed[0]} is fixed by the run")
    fields = {option: value for option, value in built.items() if option in image_options}
    source = source or recognise(raw)
    if isinstance(source, str):
        modality = "CT" if run.record.ct else source_kind(built["source"]).modality
        fields |= source_kind(source).options_for_prediction(TrainedOn(built, run.record.channels, modality))
    recipe = Recipe.of(raw, BuildSettings.of(fields, **options), source, list(choices.values()), stored=True)
    if run.record.own_transform not in (None, *recipe.own_behaviours().values()):
        log.warning(
            "Your transform, or Python, has changed since the training images. The answers may be wrong"
        )
    plan = Plan.of(recipe if choices else recipe.without_images(), raw)
    return plan.with_classes(plan.spellings(run.target.classes if isinstance(run.target, Classes) else []))
