"""The twelve 2D-ID features of every tumour slice, from arrays in memory. Each gives (C, 12, Z)."""

from functools import partial
from importlib import import_module

import numpy as np

FIRST_ORDER = ["Mean", "StandardDeviation", "Skewness", "Kurtosis", "Uniformity", "Entropy"]
RUN_LENGTH = ["ShortRunEmphasis", "LongRunEmphasis", "GrayLevelNonUniformity", "RunLengthNonUniformity"]
RUN_LENGTH += ["RunPercentage", "LowGrayLevelRunEmphasis"]
NYXUS = ["MEAN", "STANDARD_DEVIATION", "SKEWNESS", "KURTOSIS", "UNIFORMITY", "ENTROPY"]
NYXUS += ["GLRLM_SRE", "GLRLM_LRE", "GLRLM_GLN", "GLRLM_RLN", "GLRLM_RP", "GLRLM_LGLRE"]


def _work(measure, case, region):
    """`measure` gets the [z, y, x] grey levels of the tumour's slices, and which pixels count."""
    volumes, whole = (np.load(case)[name] for name in ("volumes", "mask"))

    def work():
        filled = np.flatnonzero(whole.any(axis=(0, 1)))
        box = ()
        if region == "mask":
            box = np.ix_(*(np.arange(at.min(), at.max() + 1) for at in whole.any(axis=2).nonzero()))
        mask = whole[box].T[filled]
        rows = np.zeros((len(volumes), 12, whole.shape[2]))
        for features, volume in zip(rows, volumes, strict=True):
            values = volume[box].T[filled][mask].astype(float)
            low, levels = min(0, values.min()), np.zeros(mask.shape, np.uint8)
            levels[mask] = np.minimum((values - low) * 256 / (values.max() - low), 255)
            features[:, filled] = measure(levels, mask if region == "mask" else np.ones_like(mask))
        return rows

    return work


def _radiomics(package, as_image, options, levels, counted):
    first, runs = (import_module(f"{package}.{name}") for name in ("firstorder", "glrlm"))
    columns = []
    for plane, region in zip(levels, counted, strict=True):
        column, label = [], as_image(region.astype(np.uint8))
        for kind, names, image in (
            (first.RadiomicsFirstOrder, FIRST_ORDER, plane),
            (runs.RadiomicsGLRLM, RUN_LENGTH, plane // 16),
        ):
            image = as_image(image.astype(np.int32))
            features = kind(image, label, binWidth=1, weightingNorm="no_weighting", **options)
            for name in names:
                features.enableFeatureByName(name)
            values = features.execute()
            column += [float(values[name]) for name in names]
        columns.append(column)
    return np.transpose(columns)


def pyradiomics(case, region):
    from SimpleITK import GetImageFromArray

    import_module("radiomics").setVerbosity(60)
    return _work(partial(_radiomics, "radiomics", GetImageFromArray, {}), case, region)


def flash(case, region):
    return _work(
        partial(_radiomics, "flash_radiomics", np.asarray, {"backend": "cpu", "num_threads": 1}), case, region
    )


def nyxus(case, region):
    from nyxus import Nyxus

    extractor = Nyxus(NYXUS, coarse_gray_depth=16, n_feature_calc_threads=1)

    def measure(levels, counted):
        # It has its own binning and keeps directions apart, so only its mean can be compared.
        table = extractor.featurize(levels.astype(np.uint32) + 1, counted.astype(np.uint32))
        return np.tile(table["MEAN"].to_numpy() - 1, (12, 1))

    return _work(measure, case, region)


def vectorised(case, region):
    return _work(_with_numpy, case, region)


def _with_numpy(levels, counted):
    depth, height, width = levels.shape
    slices = np.arange(depth)[:, None, None]
    pixels = np.bincount((slices * 256 + levels)[counted], minlength=depth * 256).reshape(depth, 256)
    p = pixels / pixels.sum(axis=1, keepdims=True)
    mean = p @ np.arange(256)
    second, third, fourth = ((p * (np.arange(256) - mean[:, None]) ** n).sum(axis=1) for n in (2, 3, 4))
    spread = np.where(second > 0, second, 1)
    entropy = -(p * np.log2(np.where(p > 0, p, 1))).sum(axis=1)
    first = [mean, second**0.5, third / spread**1.5, fourth / spread**2 - 3, (p * p).sum(axis=1), entropy]

    # With a border of zeros, each direction is a fixed stride through the flattened stack.
    flat = np.pad((levels // 16 + 1) * counted, ((0, 0), (0, 1), (0, 1))).ravel()
    longest = max(height, width) + 1
    matrix = np.zeros(depth * 17 * longest)
    for stride in (1, width, width + 1, width + 2):
        lines = np.pad(flat, (0, stride - len(flat) % stride)).reshape(-1, stride).T
        line = lines.ravel()
        starts = np.flatnonzero(np.r_[True, line[1:] != line[:-1]])
        lengths, level = np.diff(starts, append=len(line)), line[starts]
        across, along = np.divmod(starts, lines.shape[1])
        z = (along * stride + across) // (len(flat) // depth)
        matrix += np.bincount(((z * 17 + level) * longest + lengths)[level > 0], minlength=len(matrix))
    matrix = matrix.reshape(depth, 17, longest)[:, 1:, 1:]
    by_level, by_length, runs = matrix.sum(axis=2), matrix.sum(axis=1), matrix.sum(axis=(1, 2))
    squares = np.arange(1, max(longest, 17)) ** 2
    short, long = by_length / squares[: longest - 1], by_length * squares[: longest - 1]
    *four, low = (
        t.sum(axis=1) / runs for t in (short, long, by_level**2, by_length**2, by_level / squares[:16])
    )
    return [*first, *four, runs / (4 * pixels.sum(axis=1)), low]
