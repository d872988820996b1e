"""Statistics on the host, over the values that are not NaN."""

import numpy as np

_FEW = 256  # of values, which are as quickly sorted as parted


def mean_present(values: np.ndarray, axis: int) -> np.ndarray:
    """Like `np.nanmean`, but quietly NaN where nothing is present."""
    present = ~np.isnan(values)
    if present.size and present.all():
        return values.sum(axis=axis) / np.float64(values.shape[axis])
    count = present.sum(axis=axis)
    return np.where(present, values, 0).sum(axis=axis) / np.where(count, count, np.nan)


def median_present(values: np.ndarray) -> np.ndarray:
    """Like `np.nanmedian` over the last axis, but quiet and many times faster."""
    size = values.shape[-1]
    if size > _FEW and not np.isnan(values.max(initial=0)):
        parted = np.partition(values, size // 2, axis=-1)
        return (parted[..., size // 2] + parted[..., : size // 2 + size % 2].max(axis=-1)) / 2
    ordered = np.sort(values, axis=-1)  # NaN goes last
    count = ordered.shape[-1] - np.isnan(ordered).sum(axis=-1, keepdims=True)
    middle = np.concatenate([np.maximum(count - 1, 0) // 2, count // 2], axis=-1)
    return np.take_along_axis(ordered, middle, axis=-1).mean(axis=-1)


def pearson(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """r along the first axis, over the rows that both have; quietly NaN where it is undefined."""
    both = ~np.isnan(first + second)
    a, b = (np.where(both, each, np.nan) for each in (first, second))
    a, b = (np.where(both, each - mean_present(each, axis=0), 0) for each in (a, b))
    scale = np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0))
    return (a * b).sum(axis=0) / np.where(scale > 0, scale, np.nan)
