"""A paper's methods paragraph, from what a run recorded. It names only the settings that applied."""

from collections import Counter
from collections.abc import Iterator

from vox2d.errors import counted, some
from vox2d.models.linear import FEATURE_PENALTY, LINEAR_MODELS
from vox2d.models.metrics import Metrics
from vox2d.models.run import Member, NetworkInput, RunRecord
from vox2d.models.score_text import cautions
from vox2d.progress import duration
from vox2d.settings import DROP_EPOCHS, FOLDS, TrainSettings
from vox2d.sources import source_kind
from vox2d.transforms import Transform, transform_for
from vox2d.transforms.base import Turnable

_OPTIMISERS = {"adamw": "AdamW", "adam": "Adam", "sgdm": "SGD with momentum", "rmsprop": "RMSprop"}


def methods(record: RunRecord, metrics: Metrics, scoring: str = "") -> str:
    """`scoring` replaces the sentence on which samples were scored."""
    sentences = [
        *_cohort(record),
        *_models(record),
        scoring or held_out(record, metrics),
        *_statistics(record, metrics),
    ]
    return " ".join(dict.fromkeys(filter(None, sentences)))


def _cohort(record: RunRecord) -> Iterator[str]:
    source = source_kind(record.dataset_settings["source"])
    if counts := record.counts:
        classes = sum(map(Counter, counts.by_split.values()), Counter[str]())
        by_class = ", ".join(
            f"{n:,} {name if name[:1].isalpha() else f'of class {name}'}" for name, n in classes.items()
        )
        kind = "; ".join(filter(None, [source.credit.title, "CT" if record.ct else "", *_sequences(record)]))
        by_class = f" ({by_class})" if record.target["column"] == "label" else ""
        yield (
            f"The data ({kind}) comprised {counted(counts.samples, 'sample')} of "
            f"{counted(counts.patients, 'patient')}{by_class}."
        )
        if record.without_target:
            yield f"Of these, {record.without_target:,} had no {record.target['column']} and were not used."
        for verb, reasons in (("were excluded", counts.excluded), ("could not be read", counts.failed)):
            if reasons:
                listed = "; ".join(f"{reason.partition(';')[0]}: {n:,}" for reason, n in reasons.items())
                yield f"Besides these, {sum(reasons.values()):,} {verb} ({listed})."
    yield source.in_words(source.Options.taken_from(record.dataset_settings))


def _sequences(record: RunRecord) -> list[str]:
    return [", ".join(record.channels)] if len(record.channels) > 1 else []


def _models(record: RunRecord) -> Iterator[str]:
    transforms = {
        number: transform_for(member.settings["transform"], record.dataset_settings)
        for number, member in enumerate(record.members)
        if member.takes
    }
    yield from (transform.preparation() for transform in transforms.values())
    if record.averaged:
        yield f"The answers of {len(record.averaged)} kinds of model were averaged."
    for number, member in enumerate(record.members):
        if member.takes:
            yield from _network(record, member, member.takes, transforms[number])
        else:
            yield f"A {_linear(record, member.settings['model'])} was fitted."


def _linear(record: RunRecord, name: str) -> str:
    kind = "logistic" if record.target["kind"] == "classes" else "linear"
    if name == "size":
        return f"{kind} regression on the region's volume or diameter"
    return f"{kind} regression on standardised shape, intensity and texture (L2 penalty {FEATURE_PENALTY})"


def _network(record: RunRecord, member: Member, takes: NetworkInput, transform: Transform) -> Iterator[str]:
    settings = TrainSettings.taken_from(member.settings)
    start = "ImageNet" if settings.pretrained else "random"
    if record.start_weights:
        start = "the authors' own first"
    schedule = "with a warm-up and cosine decay"
    if settings.drop_factor:
        schedule = f"multiplied by {settings.drop_factor:g} every {DROP_EPOCHS} epochs"
    decay = f", weight decay {settings.weight_decay:g}" if settings.weight_decay else ""
    sentence = (
        f"{'A 3D ' if takes.form == 'cube' else ''}{settings.model} was trained from {start} weights on the "
        f"region's {transform.title}, for {counted(settings.epochs, 'epoch')} in batches of "
        f"{settings.batch_size} ({_OPTIMISERS[settings.optimizer]}, learning rate "
        f"{settings.learning_rate:g} {schedule}{decay})"
    )
    extras = {
        f"squares of {takes.shrink} pixels averaged": takes.shrink > 1,
        "each scan's gain divided out": takes.removes_gain,
        f"rows scaled by {settings.normalize}": settings.normalize != "none",
        "classes drawn equally often": settings.balance,
        "random symmetries of the cube": settings.augment and isinstance(transform, Turnable),
        "small random rotations and shifts": settings.augment and settings.jitter,
        "predictions averaged over mirrorings": settings.average_mirrors,
        f"{settings.seeds} seeds averaged": settings.seeds > 1,
    }
    used = [text for text, applies in extras.items() if applies]
    listed = " and ".join(filter(None, [", ".join(used[:-1]), *used[-1:]]))
    yield f"{sentence}, with {listed}." if used else f"{sentence}."


def held_out(record: RunRecord, metrics: Metrics) -> str:
    divided = f"Patients were divided into {FOLDS} folds"
    if record.own_splits:
        divided = "The data's own splits were kept, with validation as fold 8 and test as fold 9"
    return (
        f"{divided}, and no patient was both trained on and scored. "
        f"{counted(metrics.samples, 'sample')} of {counted(metrics.patients, 'patient')} were scored "
        f"({metrics.protocol})."
    )


def _statistics(record: RunRecord, metrics: Metrics) -> Iterator[str]:
    if metrics.classes:
        counts = (
            f"{sum(row):,} of class {name}"
            for name, row in zip(metrics.classes, metrics.confusion, strict=True)
        )
        yield f"By {metrics.target}, the scored samples were {some(counts, 20)}."
    else:
        yield f"The target was {metrics.target}, learned by least squares and scored by MAE, RMSE and R2."
    if metrics.leads:
        baselines = " and a ".join(_linear(record, name) for name in LINEAR_MODELS)
        yield f"The baselines were a {baselines}. Differences from them were paired."
    if metrics.positive:
        yield f"The positive class was {metrics.positive}, and a sample was given its most probable class."
    resamples = record.settings["resamples"]
    yield f"Intervals are 95% percentile intervals from {resamples:,} bootstrap resamples of patients."
    yield from cautions(metrics, with_verdict=False)
    versions = record.versions or {"vox2d": record.vox2d_version}
    yield f"The software was {', '.join(f'{name} {version}' for name, version in versions.items())}."
    if record.hardware and record.seconds:
        yield f"Training took {duration(record.seconds)} on {' and '.join(record.hardware)}."
