"""One anatomy gives one image, in every format, orientation and crop."""

import nibabel
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tests.formats.writers import (
    AFFINE,
    LESION,
    SHAPE,
    array_file,
    cohort,
    ct,
    enhanced,
    rtstruct,
    runs,
    seg,
    slices,
    write,
)
from tests.support import content

ARRAYS = ["nii", "nii.gz", "nrrd", "nhdr", "mha", "mhd", "hdr", "img.gz"]
SCANS, MASKS = (
    [*ARRAYS, "dicom", "enhanced"],
    [*ARRAYS, "BINARY", "FRACTIONAL", "LABELMAP", "rtstruct", "dicom"],
)


def reoriented(values, affine, random):
    turn = np.column_stack([random.permutation(3), random.choice([-1, 1], 3)])
    image = nibabel.Nifti1Image(values, affine).as_reoriented(turn)
    return np.asarray(image.dataobj), image.affine


def cropped(mask, affine, random):
    found = np.argwhere(mask)
    starts, stops = (
        random.integers(0, found.min(axis=0) + 1),
        random.integers(found.max(axis=0) + 2, np.add(SHAPE, 1)),
    )
    box = tuple(map(slice, starts, stops, strict=True))
    return mask[box], affine @ nibabel.affines.from_matvec(np.eye(3), starts)


def saved(path, kind, values, affine):
    if kind in ARRAYS:
        return array_file(path.with_suffix(f".{kind}"), values, affine)
    if kind == "rtstruct":
        return write(path, rtstruct({"lesion": list(runs(values))}, affine))
    made = slices(values.astype(int), affine, series=path.name)
    if kind == "dicom":
        return write(path, *made)
    return write(path, enhanced(made) if kind == "enhanced" else seg(made, {"lesion": values}, kind))


@settings(max_examples=6)
@given(st.integers(0, 9999))
def test_every_form_gives_one_image(tmp_path_factory, seed):
    folder, random = tmp_path_factory.mktemp("forms"), np.random.default_rng(seed)
    scan, mask, affine = ct(seed), LESION * (random.random(SHAPE) < 0.8), AFFINE.copy()
    affine[:3] = Rotation.from_rotvec(random.uniform(-0.3, 0.3, 3) * (seed % 2)).as_matrix() @ affine[:3]
    rows = [(saved(folder / "scan", "nii", scan, affine), saved(folder / "mask", "nii", mask, affine))]
    for n, mask_kind in enumerate(MASKS):
        scan_file = saved(
            folder / f"scan{n}", SCANS[(n + seed) % len(SCANS)], *reoriented(scan, affine, random)
        )
        rows.append(
            (
                scan_file,
                saved(folder / f"mask{n}", mask_kind, *reoriented(*cropped(mask, affine, random), random)),
            )
        )
    found = cohort(folder, *rows, transforms=["hilbert", "planes"])
    assert len(found.rows) == len(rows) and len(set(content(found))) == 1
    assert len({row["scan_id"] for row in found.rows}) == 1 and found.rows[0]["mask_voxels"] == mask.sum()
