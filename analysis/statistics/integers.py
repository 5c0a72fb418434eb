"""Batches of int64 values, and sums over them that cannot overflow."""

from operator import mul
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[np.int64]


def require_integers(values: Integers, name: str) -> None:
    """Refuse any other array, since converting it could round or wrap its values."""
    if values.dtype != np.int64 or values.ndim != 1:
        raise TypeError(f"{name} must be a flat int64 array, not {values.dtype} of shape {values.shape}")


def weighted_sum(values: Integers, counts: NDArray[np.integer[Any]]) -> int:
    """The sum of each value times its count."""
    counts = counts.astype(np.int64, copy=False)
    if counts.sum() < 1 << 31:
        # Each half of a value is under 2**32, so neither product's sum reaches 2**63.
        return (int((values >> 32) @ counts) << 32) + int((values & 0xFFFF_FFFF) @ counts)
    return int(sum(map(mul, values.tolist(), counts.tolist())))
