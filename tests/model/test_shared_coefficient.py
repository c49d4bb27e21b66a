import numpy as np
import pytest

import mismeasure as mm

RNG = np.random.default_rng(0)
FIRST, SECOND = RNG.integers(12, size=(2, 60))
Y = 1.5 * (RNG.normal(size=12)[FIRST] + RNG.normal(size=12)[SECOND]) + RNG.normal(size=60)


def log_evidence(beta):
    covariance = beta**2 * ((FIRST[:, None] == FIRST) + 1.0 * (SECOND[:, None] == SECOND)) + np.eye(60)
    return -0.5 * (Y @ np.linalg.solve(covariance, Y) + np.linalg.slogdet(covariance)[1])


def test_two_copies_share_one_coefficient():
    prior = mm.LogNormalPrior(0, 1)
    first = mm.Copy(mm.IID(FIRST, sd=1.0, name="a"), prior, name="both")
    second = mm.Copy(mm.IID(SECOND, sd=1.0, name="b"), same_as=first)
    model = mm.LatentGaussianModel(mm.CopyTargetLikelihood(mm.GaussianLikelihood(1.0), second, first), [])
    summary, grid = mm.inla(model, Y).summary(), np.linspace(0.3, 4, 200)
    weights = np.exp([log_evidence(beta) + prior.log_density(beta) for beta in grid])
    assert list(summary.index) == ["both"]
    assert summary.loc["both", "mean"] == pytest.approx(np.average(grid, weights=weights), abs=0.01)


def test_the_leader_must_be_in_the_model_and_set_the_prior():
    first = mm.Copy(mm.IID(FIRST, name="a"))
    with pytest.raises(mm.ModelError, match="no `beta` or `name`"):
        mm.Copy(first.component, 1.0, same_as=first)
    second = mm.Copy(mm.IID(SECOND, name="b"), same_as=first)
    with pytest.raises(mm.ModelError, match="not in the model"):
        mm.inla(mm.LatentGaussianModel(mm.CopyTargetLikelihood(mm.GaussianLikelihood(), second), []), Y)
