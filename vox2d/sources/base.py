"""What a source says about itself. Nothing outside this package knows a source by its name."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from pydantic import Field

from vox2d.settings import Settings
from vox2d.sources.case import Case, Sample, Skipped
from vox2d.sources.raw import Raw

SITES = ("site", "centre", "center", "hospital", "institution")  # the usual names of that column


class Credit(NamedTuple):
    """The terms and citations that travel with a dataset."""

    title: str = "3D scans"
    creator: str = "The dataset's builder"
    published: str = "1970-01-01"  # Croissant needs a date, and a dataset holds no time of its building
    url: str = "README.md"
    licence: str = "unknown"  # as Hugging Face names it
    licence_url: str = "unknown"
    terms: str = (
        "The scans and labels are the builder's own, and their terms apply here too. "
        "Ask the builder before passing this dataset on."
    )
    citations: tuple[str, ...] = ()


class TrainedOn(NamedTuple):
    """What a run knows of its training data."""

    settings: Mapping[str, Any]
    channels: Sequence[str]
    modality: str | None


class WholeScanOptions(Settings):
    whole_scan: bool = Field(default=False, description="take each scan whole, and use no mask")


class Source(ABC):
    name: str
    credit = Credit()
    positive: str | None = None  # of two classes, the one that sensitivity is about
    synonyms: Sequence[tuple[str, str]] = ()  # a label that it gives, and another name of that class
    modality: str | None = None  # if all its scans have one
    has_voxel_size = True

    Options: ClassVar[type[Settings]] = Settings  # they become flags and YAML keys
    defaults: ClassVar[Mapping[str, Any]] = {"transforms": ("hilbert",)}  # for settings that are left open
    further_inputs: ClassVar[Sequence[str]] = ()  # the other paths of Raw that it reads, by name
    planning_options: ClassVar[Sequence[str]] = ()  # those that `load` does not depend on

    def __init__(self, options: Any) -> None:
        self.options = options

    @staticmethod
    def recognises(raw: Raw) -> bool:
        return False

    @classmethod
    def defaults_for(cls, raw: Raw) -> Mapping[str, Any]:
        """Its `defaults`, with any that depend on the data."""
        return cls.defaults

    @staticmethod
    def options_for_prediction(trained_on: TrainedOn) -> dict[str, Any]:
        """Its options when a run predicts its scans."""
        return {}

    @staticmethod
    def in_words(options: Any) -> str:
        """For a paper's methods: how these options chose the regions."""
        return "Each scan was taken whole, without a mask." if getattr(options, "whole_scan", False) else ""

    @staticmethod
    def options_for_scoring(trained_with: Mapping[str, Any]) -> dict[str, Any]:
        """What differs from those for prediction when a run is scored on its scans."""
        return {}

    @staticmethod
    def keeping(raw: Raw, target: str, kept: Sequence[str]) -> dict[str, Any]:
        """Its options that also keep the target's column and the sites', where RAW has them."""
        return {}

    def reads_labels(self, raw: Raw) -> bool:
        """Whether it reads --labels in a way of its own."""
        return False

    @abstractmethod
    def cases(self, raw: Raw, /) -> Iterable[Case | Skipped]:
        """Sort RAW's files into cases, without reading voxels."""

    @abstractmethod
    def load(self, case: Case, /) -> Iterable[Sample | Skipped]:
        """Read one case, on a worker. Raise CaseError if it cannot be used.

        The result may depend only on the case's name, files and details, and files are read through
        vox2d.storage. That is how a build knows when it can keep an earlier result.
        """
