"""Levels as points on a line."""

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.model.components.base import listing

DATES = ("date", "datetime", "datetime64")
TOLERANCE = 1e-3  # of a step: months written as fractions of a year are rounded


def has_positions(levels: Array) -> bool:
    index = pd.Index(levels).infer_objects()
    return index.inferred_type in DATES or index.dtype.kind in "iuf"


def positions_of(levels: Array, in_order: bool) -> Array:
    """Numbers as they are and dates in days. Labels that are known to be `in_order` lie one apart."""
    index = pd.Index(levels).infer_objects()
    if index.inferred_type in DATES:
        dates = pd.DatetimeIndex(index)
        return ((dates - dates.min()) / pd.Timedelta(days=1)).to_numpy()
    if index.dtype.kind in "iuf":
        if not np.isfinite(index).all():
            raise ModelError("its levels must be finite.")
        return index.to_numpy(float)
    if in_order:
        return np.arange(len(levels), dtype=float)
    raise ModelError(f"its levels ({listing(levels)}) have no order. Use numbers or dates, or list them in `levels`.")


def are_whole(steps: Array) -> bool:
    return bool(np.abs(steps - np.rint(steps)).max() <= TOLERANCE)
