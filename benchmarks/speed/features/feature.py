"""What a feature is, and the usual ways to make one."""

from collections.abc import Callable
from functools import partial
from typing import Any

import mismeasure as mm
from speed.studies import Arguments, Design, cohort, generate

Feature = Callable[[int, int], Callable[[], object]]


def on_study(work: Callable[[Arguments], object], design: Design = cohort) -> Feature:
    return lambda rows, seed: partial(work, generate(design, rows, seed) | {"seed": seed})


def on_fit(work: Callable[[Any], object], design: Design = cohort) -> Feature:
    return lambda rows, seed: partial(work, mm.fit(**generate(design, rows, seed), seed=seed))


def clustered(rng: Any, n: int, family: str = "binomial", size: int = 5) -> tuple[dict, dict]:
    return cohort(rng, n, family, levels=n // size)
