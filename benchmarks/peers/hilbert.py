"""Hilbert matrices by plain scripts. `table` holds each pixel's index in the flattened cube."""

import csv
import gzip
import io
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel
import numpy as np
from scipy import ndimage


def _matrices(images, mask, table):
    mask = np.asanyarray(nibabel.as_closest_canonical(nibabel.load(mask)).dataobj) > 0
    [box] = ndimage.find_objects(mask.view(np.uint8))
    inside, factor = mask[box], min(1, 64 / max(mask[box].shape))
    if factor < 1:
        inside = ndimage.zoom(inside.astype(np.float32), factor, order=1) >= 0.5
    cells = tuple(slice((64 - size) // 2, (64 - size) // 2 + size) for size in inside.shape)
    cubes = np.zeros((len(images), 64, 64, 64), np.float32)
    for cube, image in zip(cubes, images, strict=True):
        crop = np.asanyarray(nibabel.as_closest_canonical(nibabel.load(image)).dataobj)[box].astype(
            np.float32
        )
        cube[cells] = inside * (ndimage.zoom(crop, factor, order=1) if factor < 1 else crop)
    return cubes.reshape(len(images), -1)[:, table], int(mask.sum())


def brats(table, raw):
    """In memory only. Gives each case's matrices, by name."""
    table, cases = np.load(table), sorted(Path(raw).glob("*/*"), key=lambda case: case.name)

    def matrices(case):
        *images, mask = (case / f"{case.name}_{role}.nii.gz" for role in ("t1", "t2", "t1ce", "flair", "seg"))
        return _matrices(images, mask, table)[0]

    return lambda: [matrices(case) for case in cases]


def manifest(table, path):
    """To Zarr, Parquet and a WebDataset shard, compressed as vox2d does. Gives the first 16 matrices."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    import webdataset
    import zarr

    table, rows = np.load(table), list(csv.DictReader(Path(path).read_text().splitlines()))
    layout = {"chunks": (1, 1, 512, 512), "shards": (64, 1, 512, 512), "dtype": "float32"}

    def work():
        with TemporaryDirectory() as out, webdataset.TarWriter(f"{out}/0.tar", encoder=False) as shard:
            gzipped = zarr.codecs.GzipCodec(level=1)
            array = zarr.create_array(
                f"{out}/z", shape=(len(rows), 1, 512, 512), compressors=gzipped, **layout
            )
            for start in range(0, len(rows), 64):
                batch = []
                for row in rows[start : start + 64]:
                    matrix, row["mask_voxels"] = _matrices([row["image"]], row["mask"], table)
                    np.save(file := io.BytesIO(), matrix)
                    members = {"npy.gz": gzip.compress(file.getvalue(), 1), "json": json.dumps(row).encode()}
                    shard.write(
                        {"__key__": row["id"], "cls": b"%d" % (row["label"] == "malignant"), **members}
                    )
                    batch.append(matrix)
                array[start : start + 64] = np.array(batch)
            pq.write_table(pa.Table.from_pylist(rows), f"{out}/samples.parquet")
            return array[:16]

    return work
