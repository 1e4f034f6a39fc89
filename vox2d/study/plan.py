"""A study's plan: every setting with its reason, and plan.yaml, in which a user can change them."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, Self

import yaml

from vox2d.builder.settings import BuildSettings
from vox2d.errors import Refused, some
from vox2d.formats.yaml_files import parse_yaml
from vox2d.models.linear import LINEAR_MODELS
from vox2d.records import Record
from vox2d.settings import TrainSettings, changes

PLAN = "plan.yaml"
YOURS = "You chose it."
Effort = Literal["quick", "full"]

# These decide who is scored and how, so all candidates share them.
PROTOCOL = ("target", "cv", "test_folds", "val_folds", "locked_folds", "positive", "resamples", "seeds")
_HEADER = """\
# The study's plan. Change it and run the same command again; flags win over it.
# Names are those of `vox2d build` and `vox2d train`, with _ for -. A candidate's own win over `training`.
"""


class Choice(NamedTuple):
    value: Any
    reason: str = YOURS


Choices = dict[str, Choice]


class StudyPlan(Record):
    effort: Effort
    cohort: str  # what was measured, in words
    build: Choices
    training: Choices
    candidates: dict[str, Choices]

    def build_settings(self) -> BuildSettings:
        """With the images of every candidate."""
        names = (self.settings_of(name).transform for name in self.candidates)
        transforms = list(dict.fromkeys(filter(None, names)))
        # An image that holds all of the cube's cells serves the 3D network too.
        if "cube" in transforms and "hilbert" in transforms:
            transforms.remove("cube")
        return BuildSettings.of(values_of(self.build), transforms=transforms)

    def settings_of(self, candidate: str) -> TrainSettings:
        common, own = values_of(self.training), values_of(self.candidates[candidate])
        if own.get("model") in LINEAR_MODELS:
            common = {name: value for name, value in common.items() if name in PROTOCOL}
        return TrainSettings.of(common | own)

    def with_flags(self, build: Mapping[str, Any], training: Mapping[str, Any]) -> Self:
        """What the user asks for now. `transforms` keeps only the networks on those images."""
        implied: dict[str, Any] = {}
        if training.get("augment") is False:
            implied["jitter"] = False
        if "val_folds" in training:
            implied["cv"] = None
        training, candidates = implied | dict(training), {}
        for name, own in self.candidates.items():
            if self.settings_of(name).model in LINEAR_MODELS:
                candidates[name] = own
            elif not build.get("transforms") or self.settings_of(name).transform in build["transforms"]:
                candidates[name] = {
                    setting: choice for setting, choice in own.items() if setting not in training
                }
        of_build = {name: value for name, value in build.items() if name != "transforms"}
        return self.model_copy(
            update={
                "build": self.build | _as_choices(of_build, self.build),
                "training": self.training | _as_choices(training, self.training),
                "candidates": candidates,
            }
        )

    def changes_from(self, old: StudyPlan) -> list[str]:
        """In words."""
        changed = [f"{name} is new" for name in self.candidates if name not in old.candidates]
        changed += [f"{name} is gone" for name in old.candidates if name not in self.candidates]
        for name in (name for name in self.candidates if name in old.candidates):
            changed += changes(old.settings_of(name).plain(), self.settings_of(name).plain())
        builds = (BuildSettings.of(values_of(plan.build)).plain() for plan in (old, self))
        return list(dict.fromkeys([*changed, *changes(*builds)]))

    def rows(self) -> Iterator[tuple[str, str, str, str]]:
        """Each choice: whose it is, its name, its value and its reason."""
        for part, choices in [("build", self.build), ("training", self.training), *self.candidates.items()]:
            for name, (value, reason) in choices.items():
                yield part, name, _as_yaml(value), reason

    def to_yaml(self) -> str:
        def lines(choices: Choices, indent: str) -> Iterator[str]:
            for name, (value, reason) in choices.items():
                setting = f"{indent}{name}: {_as_yaml(value)}"
                yield f"{setting:<28} # {' '.join(reason.split())}" if reason else setting

        parts = [f"effort: {self.effort}", "build:", *lines(self.build, "  ")]
        parts += ["training:", *lines(self.training, "  "), "candidates:"]
        for name, choices in self.candidates.items():
            parts += [f"  {_as_yaml(name)}:", *lines(choices, "    ")]
        return "\n".join(parts) + "\n"

    def to_bytes(self) -> bytes:
        return (_HEADER + self.to_yaml()).encode()

    @classmethod
    def parse(cls, data: bytes, url: str, earlier: StudyPlan | None) -> Self:
        """A value that is still the `earlier` plan's keeps its reason."""
        fields = parse_yaml(data, url)
        if unknown := fields.keys() - {"effort", "build", "training", "candidates"}:
            raise Refused(f"{url} has {some(unknown)}. A plan has effort, build, training and candidates")
        if fields.setdefault("effort", "quick") not in ("quick", "full"):
            raise Refused(f"{url}: the effort is quick or full")

        def section(parent: Mapping[str, Any], name: str) -> dict[str, Any]:
            if not isinstance(found := parent.get(name) or {}, dict):
                raise Refused(f"{url}: below {name} must stand indented lines of `name: value`")
            return {str(key): value for key, value in found.items()}

        named = section(fields, "candidates")
        plan = cls(
            effort=fields["effort"],
            cohort=earlier.cohort if earlier else "",
            build=_as_choices(section(fields, "build"), earlier.build if earlier else {}),
            training=_as_choices(section(fields, "training"), earlier.training if earlier else {}),
            candidates={
                name: _as_choices(section(named, name), earlier.candidates.get(name, {}) if earlier else {})
                for name in named
            },
        )
        try:
            plan._check()
        except Refused as error:
            raise Refused(f"{url}: {error}") from None
        return plan

    def _check(self) -> None:
        if not self.candidates:
            raise Refused("it has no candidates")
        if "transforms" in self.build:
            raise Refused("the images that are built follow from the candidates' `transform`")
        for name, own in self.candidates.items():
            if (
                not name.isascii()
                or not name.replace("-", "").replace("_", "").isalnum()
                or name != name.lower()
            ):
                raise Refused(f"a candidate's name has only a-z, 0-9, - and _, unlike {name!r}")
            if shared := [setting for setting in own if setting in PROTOCOL]:
                raise Refused(f"all candidates share {some(shared)}, so it belongs under training")
            if (settings := self.settings_of(name)).model not in LINEAR_MODELS and not settings.transform:
                raise Refused(f"the candidate {name} needs a transform")
        TrainSettings.of(values_of(self.training))
        self.build_settings()


def values_of(choices: Choices) -> dict[str, Any]:
    return {name: choice.value for name, choice in choices.items()}


def _as_choices(values: Mapping[str, Any], earlier: Choices) -> Choices:
    plain = json.loads(json.dumps({name.replace("-", "_"): own for name, own in values.items()}, default=str))
    return {
        name: earlier[name] if name in earlier and earlier[name].value == value else Choice(value)
        for name, value in plain.items()
    }


def _as_yaml(value: Any) -> str:
    """On one line."""
    return yaml.safe_dump([value], default_flow_style=True, width=float("inf"), allow_unicode=True)[1:-2]
