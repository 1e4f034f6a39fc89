"""Builds from S3 to S3, against a server on this machine. Its times say nothing of a cloud; its counts do."""

import os

import psutil

from benchmarks import inputs
from benchmarks.measure import SCRATCH, VOX2D, header, row, run
from tests.support import s3_server


def main() -> None:
    import s3fs

    raws = {"6 BraTS cases": inputs.real("brats"), "2 LIDC scans": inputs.real("lidc")}
    header(
        "Build", "Raw MB", "Requests to RAW", "Requests to OUT", "MB moved", "Rerun: requests", "Rerun: MB"
    )
    with open(log := SCRATCH / "s3.log", "w") as file, s3_server(file) as environment:
        os.environ.update(environment)
        for bucket in ("raw", "out"):
            s3fs.S3FileSystem().mkdir(bucket)
        for number, (name, raw) in enumerate(raws.items()):
            s3fs.S3FileSystem().put(f"{raw}/", f"raw/{number}", recursive=True)
            costs = []
            for _ in range(2):
                start, before = log.stat().st_size, _moved()
                run(VOX2D, "build", f"s3://raw/{number}", f"s3://out/{number}")
                lines = log.read_bytes()[start:]
                costs.append(
                    (lines.count(b" /raw"), lines.count(b" /out"), f"{(_moved() - before) / 1e6:.1f}")
                )
            size = sum(path.stat().st_size for path in raw.rglob("*") if path.is_file())
            row(name, f"{size / 1e6:.0f}", *costs[0], sum(costs[1][:2]), costs[1][2])


def _moved() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent
