"""On a worker: a run's answers for some cases."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from vox2d.builder.conversion import SampleSummary
from vox2d.builder.convert import convert, failure, label_of, summarise
from vox2d.builder.recipe import Recipe
from vox2d.dataset.table import make_key
from vox2d.features import measurements
from vox2d.grid import Array
from vox2d.models.inputs import Inputs
from vox2d.models.run import Run
from vox2d.sources.case import Case, Sample, Skipped
from vox2d.sources.patient_names import comparable
from vox2d.sources.sharing import reading_ahead, sharing_files
from vox2d.storage import Folder
from vox2d.transforms import TransformLike

if TYPE_CHECKING:
    from vox2d.models.model import Model

WAITING_BYTES = 64 << 20  # of inputs that are gathered for a batch


@dataclass
class Answer:
    key: str
    label: str | None
    voters: tuple[int, ...]  # the models that did not train on the patient; all, if each did
    in_training: bool
    summary: SampleSummary | None  # if it is to be scored
    values: Array = field(init=False)


class CaseAnswers(NamedTuple):
    answers: list[Answer]
    skipped: list[Skipped]


@dataclass(frozen=True)
class Predictor:
    """Each task gets a copy. Copies are equal, so a process loads the models only once."""

    run: Run = field(compare=False)
    own: TransformLike | None = field(compare=False)
    gpu: bool | None = None
    token: str = field(default_factory=secrets.token_hex)

    @property
    def model(self) -> Model:
        return _model(self)

    def unbiased_models(self, names: Iterable[str | None]) -> tuple[int, ...]:
        """Those that know the patient by none of these names or scans."""
        own = {comparable(name) for name in names if name}
        return tuple(number for number, seen in enumerate(_trained_on(self)) if own.isdisjoint(seen))


@lru_cache(1)
def _model(predictor: Predictor) -> Model:
    from vox2d.models.model import Model  # a driver that hands out all the work needs no torch

    return Model(predictor.run, predictor.own).on_device(predictor.gpu)


@lru_cache(1)
def _trained_on(predictor: Predictor) -> list[set[str]]:
    return [set(map(comparable, [*one.patients, *one.scans])) for one in predictor.run.record.training]


@dataclass(frozen=True)
class CasePredictor:
    predictor: Predictor
    recipe: Recipe
    explanations: Folder | None = None
    for_scoring: bool = False

    def __call__(self, groups: Sequence[Sequence[Case]]) -> list[list[CaseAnswers]]:
        """Each group is the cases of one scan."""
        model = self.predictor.model
        waiting: list[tuple[Answer, Inputs]] = []

        def answers(case: Case) -> CaseAnswers:
            if sum(own.nbytes for _, inputs in waiting for own in inputs.values()) > WAITING_BYTES:
                _answer(model, waiting)
            try:
                return self._read(case, waiting.append)
            except Exception as error:
                return CaseAnswers([], [failure(case, error)])

        with reading_ahead(groups), sharing_files():
            results = [list(map(answers, group)) for group in groups]
        _answer(model, waiting)
        return results

    def _read(self, case: Case, enqueue: Callable[[tuple[Answer, Inputs]], None]) -> CaseAnswers:
        model, result = self.predictor.model, CaseAnswers([], [])
        reader, built = model.reader, self.predictor.run.record.dataset_settings
        renumbered = self.recipe.settings.get("subregions") != built.get("subregions")
        for item in convert(self.recipe.source, self.recipe.transforms, case):
            if isinstance(item, Skipped):
                result.skipped.append(item)
                continue
            sample, images = item
            reader.check(sample.volume, sample.channels, renumbered)
            answer = self._unanswered(case, sample)
            measured = answer.summary.geometry if answer.summary else {}
            if reader.needs_features and not measured:
                measured = measurements(sample.volume, sample.diameter_mm)
            inputs = reader.of_sample(sample.volume, images, measured)
            result.answers.append(answer)
            if self.explanations is None:
                enqueue((answer, inputs))
                continue
            from vox2d.predict.explain import Explanation

            _answer(model, [(answer, inputs)])  # now, while the scan is in memory
            explanation = Explanation(model, self.recipe.transforms, inputs, answer.values, answer.voters)
            explanation.write(self.explanations, answer.key, sample.volume)
        return result

    def _unanswered(self, case: Case, sample: Sample) -> Answer:
        scan = [] if sample.scan is None else [sample.scan.fingerprint, sample.scan.digest]
        unbiased = self.predictor.unbiased_models([case.patient, *case.aliases, *scan])
        every_model = tuple(range(len(self.predictor.run.record.training)))
        return Answer(
            key=make_key(case.name, sample.part),
            label=label_of(case, sample),
            voters=unbiased or every_model,
            in_training=unbiased != every_model,
            summary=summarise(sample, {}, [], with_digest=True)[0] if self.for_scoring else None,
        )


def _answer(model: Model, waiting: list[tuple[Answer, Inputs]]) -> None:
    """Give each waiting answer its values, and empty the list."""
    by_voters = defaultdict(list)
    for answer, inputs in waiting:
        by_voters[answer.voters].append((answer, inputs))
    for voters, group in by_voters.items():
        for (answer, _), values in zip(group, model.answers([own for _, own in group], voters), strict=True):
            answer.values = values
    waiting.clear()
