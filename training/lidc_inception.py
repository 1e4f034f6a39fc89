"""The Hilbert paper's experiment, on the dataset of pipelines/lidc_hilbert.py.

Inception-V4 learns from Hilbert matrices and from CT slices, McNemar's test compares the two, and the
test nodules are predicted again from one reader's outlines.

ray job submit --working-dir . -- python training/lidc_inception.py RAW DATASET RUNS [training options]
"""

import sys

import vox2d
from vox2d.cli import main

raw, dataset, runs, *options = sys.argv[1:]
for transform in ("hilbert", "slice"):
    paper = [f"--transform={transform}", "--model=inception_v4", "--balance"]
    if status := main(["train", dataset, f"{runs}/{transform}", *paper, *options]):
        sys.exit(status)
print(vox2d.compare_runs(f"{runs}/hilbert", f"{runs}/slice"))

try:
    rows = vox2d.predict_scans(f"{runs}/hilbert", raw, f"{runs}/single-reader.csv", consensus="first")
except vox2d.CasesFailed as failed:  # the build has left these out too
    rows = failed.result
answers = {row["key"]: row.get("predicted") for row in rows}
tested = vox2d.open_run(f"{runs}/hilbert").predictions.to_pylist()
right = sum(answers.get(row["key"]) == row["label"] for row in tested)
print(f"From the first reader's outlines alone: {right} of {len(tested)} test nodules right")
