"""Raw scans to class probabilities, through the very settings that a run was trained with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from safetensors.torch import load

from vox2d.build.convert import failure, image_of
from vox2d.build.engines import lasting_folder, open_engine
from vox2d.build.plan import Plan, open_raw
from vox2d.build.recipe import Recipe
from vox2d.dataset.shards import Row
from vox2d.dataset.table import make_key
from vox2d.errors import CaseError, CasesFailed, Refused
from vox2d.progress import log, track
from vox2d.report.spreadsheet import to_csv
from vox2d.settings import BuildSettings, CubeSettings, IdentitySettings
from vox2d.sources import recognise
from vox2d.sources.case import Case, Sample, Skipped, Source
from vox2d.sources.raw import Raw
from vox2d.storage import Folder, Location, exists, read, write
from vox2d.train.evaluation import prediction_columns
from vox2d.train.infer import default_device, probabilities, symmetries_of
from vox2d.train.network import Network
from vox2d.train.run import Run, open_run, weights_name
from vox2d.transforms import LAYOUTS, Transform

_HEADER = ("key", "case", "patient", "label", "status", "in_training", "models")


def predict_scans(
    run: Location,
    raw: Location,
    out: Location,
    *,
    explain: Location | None = None,
    source: str | Source | None = None,
    transform: Transform | None = None,
    labels: Location | None = None,
    annotations: Location | None = None,
    **options: Any,
) -> list[Row]:
    """Write a row of probabilities for each sample in `raw` to the CSV file `out`, and return the rows.

    `options` may set how masks are read, such as `consensus`. `transform` is for a run on your own.
    """
    trained, url = open_run(run), lasting_folder(out).url
    if exists(url) and not read(url, 0, 200).startswith(",".join(_HEADER).encode()):
        raise Refused(f"{url} exists and holds no predictions, so it is left alone. Choose another name")
    if explain and trained.record.settings.transform not in (*LAYOUTS, "2did"):
        raise Refused("--explain cannot carry your own transform's pixels back to the scan")
    with open_engine("local", None, None) as engine:
        files = open_raw(raw, engine, labels, annotations)
        plan = Plan.of(_recipe(trained, files, source, transform, options), files)
    predictor = Predictor(trained, plan.recipe, lasting_folder(explain) if explain else None)
    rows = [_skipped(skip) for skip in plan.skipped]
    rows += [row for case in track(plan.cases, len(plan.cases), "Predicting") for row in predictor.rows(case)]
    rows.sort(key=lambda row: row["key"])
    write(
        url,
        to_csv(rows, [*_HEADER, "predicted", *(f"p_{name}" for name in trained.record.classes), "reason"]),
    )
    predicted = [row for row in rows if row["status"] == "predicted"]
    seen = sum(row["in_training"] for row in predicted)
    log.info(
        f"Predicted {len(predicted):,} samples, {seen:,} of them of patients in the training data: {url}"
    )
    if failed := sum(row["status"] == "failed" for row in rows):
        raise CasesFailed(f"{failed:,} of the cases failed; their rows give the reasons", rows)
    return rows


def _recipe(
    run: Run, raw: Raw, source: str | Source | None, transform: Transform | None, options: Row
) -> Recipe:
    built, source = run.record.dataset_settings, source or recognise(raw)
    fields = built.model_dump(
        include={*CubeSettings.model_fields, *IdentitySettings.model_fields, "identity_of"}
    )
    if fixed := sorted(options.keys() & fields.keys()):
        raise Refused(f"{fixed[0]} is fixed by the run")
    if source == "lidc":  # the cohort's filters do not apply
        fields |= {"consensus": built.consensus, "min_diameter_mm": 0, "uncertain": "unlabelled"}
    if source == "manifest":  # sequences go by name, and nothing is dealt into folds
        names = _sequence_names(run.record.channels)
        modality = "CT" if run.record.ct else built.modality or ("MR" if built.source == "brats" else None)
        fields |= {
            "sequences": names,
            "one_row_per_patient": True,
            "modality": modality,
            "nonzero_mask": built.nonzero_mask,
        }
    chosen = transform or str(run.record.settings.transform)
    return Recipe.of(raw, BuildSettings.of(**fields | options), source, [chosen])


def _sequence_names(channels: Sequence[str]) -> list[str]:
    return [] if list(channels) == ["image"] else list(channels)


def _skipped(skip: Skipped) -> Row:
    if skip.status == "failed":
        log.warning(f"{skip.case}: {skip.reason} ({skip.file})")
    return {"key": make_key(skip.case), "case": skip.case, "status": skip.status, "reason": skip.reason}


@dataclass(frozen=True)
class Predictor:
    run: Run
    recipe: Recipe
    explanations: Folder | None

    @cached_property
    def _networks(self) -> list[Network]:
        record, networks = self.run.record, []
        for number in range(len(record.training)):
            network = Network(record.settings, record.image, len(record.classes), pretrained=False)
            network.load_state_dict(load(self.run.read(weights_name(number))))
            network.to(default_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
            networks.append(network)
        return networks

    @cached_property
    def _seen(self) -> list[set[str]]:
        return [
            {name.casefold() for name in (*seen.patients, *seen.scans)} for seen in self.run.record.training
        ]

    def rows(self, case: Case) -> list[Row]:
        try:
            prepared = list(self._images(case))
        except Refused:
            raise
        except Exception as error:
            return [_skipped(failure(case, error))]
        return [_skipped(item) if isinstance(item, Skipped) else self._row(case, *item) for item in prepared]

    def _images(self, case: Case) -> Iterator[Skipped | tuple[Sample, torch.Tensor]]:
        record = self.run.record
        for sample in self.recipe.source.load(case):
            if isinstance(sample, Skipped):
                yield sample
                continue
            image = image_of(self.recipe.transforms[0], sample.volume)
            named = _sequence_names(sample.channels) and _sequence_names(record.channels)
            if (image.shape, sample.volume.ct) != (record.image.shape, record.ct) or (
                named and list(sample.channels) != record.channels
            ):
                wanted = (
                    f"{'CT' if record.ct else 'not CT'}, with {', '.join(record.channels) or record.image}"
                )
                raise CaseError(f"it is not the kind of scan that the run was trained on: {wanted}")
            yield sample, torch.from_numpy(image.astype(np.float32))[None]

    def _row(self, case: Case, sample: Sample, image: torch.Tensor) -> Row:
        record, device = self.run.record, default_device()
        names = {
            name.casefold() for name in (case.patient, *case.aliases, sample.columns.get("scan_id") or "")
        }
        # Models that trained on this patient have no vote, as long as another has.
        unbiased = [net for net, seen in zip(self._networks, self._seen, strict=True) if not names & seen]
        voters = unbiased or self._networks
        mirrors = symmetries_of(record.settings, record.dataset_settings.level, device)
        image = voters[0].prepare(image).to(device)
        votes = [
            probabilities(net, image, mirrors if record.settings.average_mirrors else None)[0]
            for net in voters
        ]
        scores, key = np.mean(votes, axis=0), make_key(case.name, sample.part)
        if self.explanations:
            from vox2d.train.explain import attribution, write_explanation

            importance = attribution(voters, image, int(scores.argmax()))
            write_explanation(self.explanations, key, record, sample.volume, importance)
        in_training = len(unbiased) < len(self._networks)
        about = [key, case.name, case.patient, sample.label, "predicted", in_training, len(voters)]
        return dict(zip(_HEADER, about, strict=True)) | prediction_columns(record.classes, scores)
