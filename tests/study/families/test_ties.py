"""Times that differ only by rounding."""

import numpy as np
import pytest

import mismeasure as mm
from mismeasure.study.families.ties import tied


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def ranks(*times):
    return np.unique(np.concatenate(times), return_inverse=True)[1]


@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize("per_year", [1, 12, 365.25])
@pytest.mark.parametrize("scale", ["age", "time on study"])
def test_arithmetic_on_ages_keeps_ties(rng, kind, per_year, scale):
    start, length = rng.integers(40 * per_year, 80 * per_year, 3000), rng.integers(1, 8 * per_year, 3000)
    entry = start.astype(kind) / kind(per_year)
    time = entry + length.astype(kind) / kind(per_year)
    found, want = (entry, time), (start, start + length)
    if scale == "time on study":
        found, want = (0 * entry, time - entry), (0 * start, length)
    assert (ranks(*tied(*(values.astype(float) for values in found))) == ranks(*want)).all()


@pytest.mark.parametrize("name", ["even", "skewed", "seconds since 1970", "tiny"])
def test_distinct_times_stay_apart(rng, name):
    time = {
        "even": rng.uniform(0, 10, 500),
        "skewed": rng.lognormal(0, 5, 500),
        "seconds since 1970": 1.7e9 + rng.choice(100_000, 500, replace=False),
        "tiny": 1e-12 * rng.exponential(size=500),
    }[name]
    assert (tied(np.zeros(500), time)[1] == time).all()


def test_an_entry_stays_before_its_own_exit():
    entry, time = tied(np.array([0, 1 - 1e-15, 0]), np.array([1, 1, 2.0]))
    assert (entry < time).all()


@pytest.mark.parametrize("pieces", [None, 4])
def test_a_fit_does_not_see_the_rounding(rng, pieces):
    x, entry = rng.normal(size=500), rng.integers(0, 4, 500)
    time = entry + np.ceil(3 * rng.exponential(np.exp(-0.7 * x)))

    def slope(jitter):
        moved = {k: v / 10 * (1 + jitter * rng.integers(-2, 3, 500)) for k, v in (("entry", entry), ("t", time))}
        fit = mm.fit("Surv(entry, t, d) ~ x", {**moved, "d": time < 7, "x": x}, family="cox", pieces=pieces)
        return fit.summary().loc["x", "mean"]

    assert [slope(2e-16), slope(6e-8)] == pytest.approx([slope(0)] * 2, abs=1e-5)
