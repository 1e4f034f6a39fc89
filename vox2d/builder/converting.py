"""On the driver: decide which cases need a worker, and gather every case's conversion."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

from vox2d.builder.conversion import UNCONVERTED, Conversion, spilled_conversions
from vox2d.builder.last_build import STAGED
from vox2d.builder.patients import shared_by_patients
from vox2d.builder.plan import Plan
from vox2d.builder.previous import Place, Previous
from vox2d.builder.recipe import Recipe
from vox2d.builder.refresh import Task, killed_its_worker, refresh
from vox2d.builder.staging import read_staged
from vox2d.formats.scans import NIFTI_ENDINGS
from vox2d.runtime.engines import Engine
from vox2d.runtime.engines.batching import Batching
from vox2d.runtime.work_folder import WorkFolder
from vox2d.sources.sharing import by_scan, scan_bytes
from vox2d.spilled import Spilled
from vox2d.storage import is_local

BRIEF_CASES, BRIEF_BYTES = 100, 768 << 20


class Converter:
    def __init__(self, engine: Engine, plan: Plan, work: WorkFolder | None, previous: Previous) -> None:
        self._engine, self._plan, self._work, self._previous = engine, plan, work, previous
        self.conversions = spilled_conversions()  # one for each of the plan's cases
        self.staged: dict[str, Place] = {}  # where each new image is, by its checksum
        self.fresh: set[int] = set()  # the cases that were converted just now

    def convert(self, seen: Mapping[str, str]) -> None:
        """`seen` has the content that an earlier build found under each signature."""
        self._run(self._changed(seen), "Converting")
        self._run(self._look_alikes(), "Comparing scans")

    def _changed(self, seen: Mapping[str, str]) -> Iterator[Task]:
        plan, stopped = self._plan, self._left_by_a_stop()
        for number, (stamp, signature) in enumerate(zip(plan.stamps, plan.signatures, strict=True)):
            # Each earlier conversion, after whether the case's files may have changed since.
            choices = [(own != signature, conversion) for own, conversion in stopped(stamp)]
            if known := self._previous.conversions.get(stamp):
                choices.append((seen.get(signature) != known.content, known))
            is_unsure, known = min(
                choices, key=lambda own: (own[0], len(self._missing(own[1]))), default=(True, None)
            )
            self.conversions.append(self._only_wanted(known) if known else UNCONVERTED)
            if (missing := self._missing(known)) or is_unsure:
                yield Task(number, plan.cases[number], stamp, signature, known, missing)

    def _left_by_a_stop(self) -> Callable[[str], list[tuple[str, Conversion]]]:
        """Gives the signature and conversion of each attempt at the case with some stamp."""
        found, places = spilled_conversions(), defaultdict(list)
        if self._work and (names := self._work.state_files(STAGED)):
            read = partial(read_staged, self._work)
            for _, (cases, images) in self._engine.map_batches(read, names, "Resuming", Batching(len(names))):
                self.staged |= images
                for case in cases:
                    places[case.stamp].append((case.signature, len(found)))
                    found.append(case.conversion)
        return lambda stamp: [(signature, found[place]) for signature, place in places.pop(stamp, [])]

    def _missing(self, known: Conversion | None) -> list[str]:
        """The transforms whose images are to be made."""
        return [
            name
            for name, stamp in self._plan.recipe.transform_stamps.items()
            if known is None
            or known.transform_stamps.get(name) != stamp
            or not all(own in self._previous.places or own in self.staged for own in known.checksums(name))
        ]

    def _look_alikes(self) -> Iterator[Task]:
        """Cases whose scan has the fingerprint of another patient's, and has not been hashed whole yet."""
        plan = self._plan
        scans = [
            (number, case.patient, sample.scan_id or "", sample.scan_digest is not None)
            for number, (case, conversion) in enumerate(zip(plan.cases, self.conversions, strict=True))
            for sample in conversion.samples
            if sample.has_scan
        ]
        shared = shared_by_patients((scan, patient) for _, patient, scan, _ in scans)
        for n in dict.fromkeys(n for n, _, scan, is_hashed in scans if scan in shared and not is_hashed):
            yield Task(n, plan.cases[n], plan.stamps[n], plan.signatures[n], self.conversions[n], [], True)

    def _run(self, found: Iterable[Task], title: str) -> None:
        recipe, sizes, numbers = self._plan.recipe, [], []
        tasks = Spilled(found, lambda task: recipe.weight(task.case))
        groups = Spilled[list[Task]](weight=lambda group: sum(recipe.weight(task.case) for task in group))
        for own in by_scan(range(len(tasks)), lambda number: tasks[number].case):
            groups.append(group := [tasks[number] for number in own])
            sizes.append(scan_bytes([task.case for task in group]))
            numbers.append([task.number for task in group])
        is_brief = len(tasks) <= BRIEF_CASES and sum(sizes) <= BRIEF_BYTES and _suits_threads(recipe, tasks)
        work, batching = (
            partial(refresh, recipe, self._work),
            Batching(len(groups), sizes=sizes, is_brief=is_brief),
        )
        for index, results in self._engine.map_batches(work, groups, title, batching, killed_its_worker):
            for number, refreshed in zip(numbers[index], results, strict=True):
                self.conversions[number] = self._only_wanted(refreshed.conversion)
                self.staged |= refreshed.staged
                if refreshed.converted:
                    self.fresh.add(number)

    def _only_wanted(self, conversion: Conversion) -> Conversion:
        """With just the recipe's transforms, in their order."""
        names = [name for name in self._plan.recipe.transform_stamps if name in conversion.transform_stamps]
        if names == list(conversion.transform_stamps):
            return conversion
        samples = [
            own._replace(images={name: own.images[name] for name in names}) for own in conversion.samples
        ]
        stamps = {name: conversion.transform_stamps[name] for name in names}
        return conversion._replace(samples=samples, transform_stamps=stamps)


def _suits_threads(recipe: Recipe, tasks: Iterable[Task]) -> bool:
    """Other formats' decoders may crash, and so may a user's code. A store may be slow."""
    urls = (file.url.lower() for task in tasks for file in task.case.files.values())
    return not recipe.own_code and all(is_local(url) and url.endswith(NIFTI_ENDINGS) for url in urls)
