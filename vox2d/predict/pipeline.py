"""Raw scans to a run's answers, through the very settings that it was trained with."""

from typing import Unpack

from vox2d.builder.plan import open_raw
from vox2d.dataset.table import Row, make_key
from vox2d.errors import CasesFailed, Refused, counted, some
from vox2d.keywords import RegionKeywords
from vox2d.models.run import Run, open_run
from vox2d.models.targets import Classes
from vox2d.predict.predictor import Answer, CasePredictor, Predictor
from vox2d.predict.tasks import Workers, plan_for
from vox2d.progress import log
from vox2d.report.spreadsheet import to_csv
from vox2d.runtime.work_folder import output_folder
from vox2d.sources import SourceLike
from vox2d.sources.case import Case, Skipped
from vox2d.storage import Location, exists, read, write
from vox2d.transforms import TransformLike
from vox2d.transforms.base import Itemised, Traceable

HEADER = ("key", "case", "patient", "label", "status", "in_training", "models")


def predict_scans(
    run: Location,
    raw: Location,
    out: Location,
    *,
    explain: Location | None = None,
    source: str | SourceLike | None = None,
    transform: TransformLike | None = None,
    labels: Location | None = None,
    annotations: Location | None = None,
    engine: str | None = None,
    address: str | None = None,
    workers: int | None = None,
    **options: Unpack[RegionKeywords],
) -> list[Row]:
    """Write a run's answer for each sample in some raw scans to a CSV file, and return the rows.

    Args:
        run: A finished run or study.
        raw: A BraTS or LIDC-IDRI folder, or a manifest; a path or a URL.
        out: The CSV file.
        explain: A folder for what each answer rests on, such as heat maps.
        transform: Your own transform's object, if the run was trained on its images.
        source, labels, annotations, engine, address, workers: As for `build_dataset`.
        options: How masks are read, such as `consensus`.

    Raises:
        CasesFailed: Some cases failed. The file is written, and their rows give the reasons.

    Example:
        >>> rows = predict_scans("runs/hilbert", "data/scans/new.csv", "answers.csv")
        >>> rows[0]["status"]
        'predicted'
    """
    trained, url = open_run(run), output_folder(out).url
    if exists(url) and not read(url, 0, 200).startswith(",".join(HEADER).encode()):
        raise Refused(f"{url} exists and holds no predictions, so it is left alone. Choose another name")
    explanations, team = output_folder(explain) if explain else None, Workers(engine, address, workers)
    with team.open() as pool:
        plan = plan_for(trained, open_raw(raw, pool, labels, annotations), source, transform, options)
        for own in plan.recipe.transforms:
            if explanations and not isinstance(own, Traceable | Itemised):
                raise Refused(
                    f"--explain needs a method `to_scan` on {own.name}, to find its pixels in the scan"
                )
        predictor = CasePredictor(Predictor(trained, transform, team.gpu), plan.recipe, explanations)
        results = team.answer(pool, predictor, plan.cases)
    predicted = [
        _row(trained, case, answer)
        for case, result in zip(plan.cases, results, strict=True)
        for answer in result.answers
    ]
    skipped = [*plan.skipped, *(skip for result in results for skip in result.skipped)]
    rows = sorted([*predicted, *map(_skipped_row, skipped)], key=lambda row: row["key"])
    classes = trained.target.classes if isinstance(trained.target, Classes) else []
    if foreign := [row for row in predicted if row["label"] not in (None, *classes)]:
        labels_found = some(sorted({row["label"] for row in foreign}))
        log.warning(f"The model knows only {some(classes)}, so it cannot be right about {labels_found}")
        for row in foreign:
            row["reason"] = "its label is none of the model's classes"
    columns = dict.fromkeys([*HEADER, "predicted", *trained.target.output_columns, "reason"])
    write(url, to_csv(rows, list(columns)))
    seen = sum(row["in_training"] for row in predicted)
    log.info(f"Predicted {counted(len(predicted), 'sample')} ({seen:,} from training patients): {url}")
    if explanations:
        log.info(f"What each answer rests on: {explanations.url}")
    if failed := sum(row["status"] == "failed" for row in rows):
        raise CasesFailed(f"{failed:,} of the cases failed; their rows give the reasons", rows)
    return rows


def _row(run: Run, case: Case, answer: Answer) -> Row:
    return {
        "key": answer.key,
        "case": case.name,
        "patient": case.patient,
        "label": answer.label if run.target.column == "label" else None,
        "status": "predicted",
        "in_training": answer.in_training,
        "models": len(answer.voters),
        **run.target.prediction(answer.values),
    }


def _skipped_row(skip: Skipped) -> Row:
    if skip.status == "failed":
        log.warning(f"{skip.case}: {skip.reason} ({skip.file})")
    return {"key": make_key(skip.case), "case": skip.case, "status": skip.status, "reason": skip.reason}
