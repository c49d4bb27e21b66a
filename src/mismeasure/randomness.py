"""Random numbers for the rows of a study."""

from typing import Any

import numpy as np

OWN_PATH = (0x6D6D,)


def own_stream(seed: Any = 0, *path: int) -> np.random.Generator:
    """As NumPy's `default_rng`, but a whole number gives the stream at `path` under it, and never its own. Data are
    often simulated from a small seed, and noise from the same stream would repeat one of their columns."""
    is_whole = isinstance(seed, int | np.integer)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=path or OWN_PATH) if is_whole else seed)
