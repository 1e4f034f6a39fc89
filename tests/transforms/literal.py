"""The 2D-ID features computed slowly, pixel by pixel, straight from their definitions."""

from collections import Counter
from itertools import groupby

import numpy as np


def quantise(volume, mask, levels):
    low, high = min(0, volume[mask].min()), volume[mask].max()
    if high == low:
        return np.zeros(volume.shape, int)
    return np.where(mask, np.minimum(np.floor((volume - low) * levels / (high - low)), levels - 1), 0).astype(
        int
    )


def first_order(values):
    p = np.bincount(values) / len(values)
    mean, deviation = values.mean(), values.std()
    z = (values - mean) / (deviation or 1)
    entropy = -sum(share * np.log2(share) for share in p if share)
    return [mean, deviation, (z**3).mean(), (z**4).mean() - 3 if deviation else 0, (p**2).sum(), entropy]


def run_length(plane, counted):
    plane = np.where(counted, plane + 1, -1)
    offsets = range(-plane.shape[0] + 1, plane.shape[1])
    lines = [*plane, *plane.T, *(p.diagonal(k) for p in (plane, plane[::-1]) for k in offsets)]
    runs = [(level, len(list(run))) for line in lines for level, run in groupby(line.tolist()) if level > 0]
    levels, lengths = np.array(runs, float).T
    squared = [sum(n**2 for n in Counter(values).values()) / len(runs) for values in (levels, lengths)]
    percentage = len(runs) / (4 * counted.sum())
    return [(1 / lengths**2).mean(), (lengths**2).mean(), *squared, percentage, (1 / levels**2).mean()]


def features(volume, mask, region):
    fine, coarse = (quantise(volume.astype(float), mask, levels) for levels in (256, 16))
    rows = np.zeros((12, volume.shape[2]))
    for z in np.flatnonzero(mask.any(axis=(0, 1))):
        counted = mask[..., z] if region == "mask" else np.ones(mask.shape[:2], bool)
        rows[:, z] = first_order(fine[..., z][counted]) + run_length(coarse[..., z], counted)
    return rows
