"""Sums over risk sets, against a dense table of who is at risk when."""

import numpy as np
import pytest

from mismeasure.model.likelihoods import BreslowLikelihood
from mismeasure.model.likelihoods.risk_sets import RiskSets


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("strata", [1, 40])
@pytest.mark.parametrize("delayed", [False, True])
def test_sums_agree_with_a_dense_table(rng, strata, delayed, rows=300):
    stratum, entry = (strata * rng.random(rows) ** 3).astype(int), 1.0 * delayed * rng.integers(0, 9, rows)
    time, event = entry + rng.integers(1, 20, rows), rng.binomial(1, 0.6, rows)
    time[::17] = np.nan
    sets = RiskSets(stratum, entry, time, event)
    own = stratum[:, None] == sets.strata
    at_risk = own & (entry[:, None] < sets.times) & (sets.times <= time[:, None])
    assert (sets.events == event @ (own & (time[:, None] == sets.times))).all()
    sizes = 10.0 ** rng.integers(-30, 30, strata)  # no stratum may drown another
    jumps, risks = rng.random((2, sets.size)) * sizes[sets.strata], rng.random((2, rows)) * sizes[stratum]
    assert sets.over_follow_up(jumps) == pytest.approx(jumps @ at_risk.T, rel=1e-9, abs=0)
    assert sets.over_risk_set(risks) == pytest.approx(risks @ at_risk, rel=1e-9, abs=0)


def test_simulated_times_follow_the_jumps(rng):
    stratum, entry, time = np.array([0, 0, 0, 1, 1]), np.array([0, 0, 1.5, 0, 0]), np.array([1, 2, 3, 1, 4.0])
    likelihood = BreslowLikelihood(stratum, entry=entry)
    sets, jumps = likelihood.risk_sets(time), np.tile([0.2, 0.5, 0.3, 0.6, 0.1], (20_000, 1))
    state = {**likelihood.columns(time), "risk_sets": sets, "running": sets.running(jumps)}
    drawn = likelihood.simulate(np.full((20_000, 5), np.log(2)), state, rng)
    for by, hazards in (1, [0.2, 0.2, 0, 0.6, 0.6]), (2.5, [0.7, 0.7, 0.5, 0.6, 0.6]), (3, [1, 1, 0.8, 0.6, 0.6]):
        assert (drawn > by).mean(0) == pytest.approx(np.exp(-2 * np.array(hazards)), abs=0.012)
