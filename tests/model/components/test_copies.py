"""Replicated and grouped components, against the dense law that they stand for."""

import numpy as np
import processes
import pytest
from scipy import linalg, stats

import mismeasure as mm

TIMES, LEVELS = np.array([2000, 2001, 2003, 2004]), np.arange(6)
COPY, TIME, LEVEL = (part.ravel() for part in np.meshgrid(["a", "b"], TIMES, LEVELS, indexing="ij"))
POINTS = np.random.default_rng(0).random((6, 2))
RING = [(k, (k + 1) % 6) for k in range(6)]
Y = np.random.default_rng(1).normal(size=48)

_laplacian = linalg.circulant([2, -1, 0, 0, 0, -1])
WITHIN = {
    "iid": (lambda **k: mm.IID(LEVEL, **k), np.eye(6)),
    "ar1": (lambda **k: mm.AR1(LEVEL, rho=-0.4, **k), linalg.toeplitz((-0.4) ** LEVELS)),
    "besag": (lambda **k: mm.Besag(RING, index=LEVEL, **k), linalg.pinv(_laplacian) / linalg.pinv(_laplacian)[0, 0]),
    "matern": (lambda **k: mm.Matern(POINTS[LEVEL], range=0.7, **k), processes.matern(POINTS, POINTS, 0.7)),
}
_elapsed = (TIMES - 2000) / 4
ACROSS = {
    "replicate": ({"replicate": TIME}, np.ones((2, 2)), np.eye(4)),
    "ar1": ({"group": TIME, "group_prior": 0.6}, np.ones((2, 2)), 0.6 ** abs(TIMES[:, None] - TIMES)),
    "walk and replicate": (
        {"group": TIME, "group_model": "rw1", "group_prior": 0.8, "replicate": COPY},
        np.eye(2),
        1 + 0.64 * np.minimum.outer(_elapsed, _elapsed),
    ),
}


def fit(component, y=Y):
    return mm.inla(mm.LatentGaussianModel(mm.GaussianLikelihood(0.5), [component]), y)


@pytest.mark.parametrize("across", ACROSS)
@pytest.mark.parametrize("within", WITHIN)
def test_the_covariance_is_a_product(within, across):
    (make, inner), (options, copies, times) = WITHIN[within], ACROSS[across]
    result = fit(make(sd=1.3, name="u", **options))
    covariance = 1.69 * np.kron(copies, np.kron(times, inner))
    total = covariance + 0.25 * np.eye(48)
    assert result.log_marginal_likelihood == pytest.approx(stats.multivariate_normal(cov=total).logpdf(Y), abs=0.02)
    keys = [COPY] * ("and" in across) + [TIME, *(POINTS[LEVEL].T if within == "matern" else [LEVEL])]
    means = result.random_effects("u").loc[list(zip(*keys)), "mean"]
    np.testing.assert_allclose(means, covariance @ np.linalg.solve(total, Y), atol=0.003)


def test_replicated_walks_keep_their_own_flat_trends():
    rows = TIME == 2000
    y = Y[rows] + 3 * LEVEL[rows] * (COPY[rows] == "a")
    both = fit(mm.RW2(LEVEL[rows], replicate=COPY[rows], sd=0.3), y)
    apart = [fit(mm.RW2(LEVELS, sd=0.3), y[COPY[rows] == one]) for one in "ab"]
    assert both.log_marginal_likelihood == pytest.approx(sum(one.log_marginal_likelihood for one in apart))
    np.testing.assert_allclose(
        both.random_effects("rw2"), np.vstack([one.random_effects("rw2") for one in apart]), 1e-6
    )


def test_a_copy_reads_other_groups():
    field = mm.IID(LEVELS, group=np.zeros(6), group_prior=0.5, sd=1.0)
    later = mm.CopyTargetLikelihood(mm.GaussianLikelihood(0.5), mm.Copy(field, 2.0, group=np.ones(6)))
    model = mm.LatentGaussianModel([mm.GaussianLikelihood(0.5), later], [[field], []])
    expected = stats.multivariate_normal(cov=[[1.25, 1], [1, 4.25]]).logpdf(Y[:12].reshape(2, 6).T).sum()
    assert mm.inla(model, [Y[:6], Y[6:12]]).log_marginal_likelihood == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": COPY}, "have no order"),
        ({"group": TIME, "group_model": "ar"}, "ar1"),
        ({"group": TIME**0.5 % 0.01}, "unevenly spaced"),
        ({"group": np.zeros(48)}, "at least 2"),
        ({"group_prior": 0.5}, "need `group`"),
        ({"replicate": COPY[:5]}, "5 entries, for 48 rows"),
        ({"replicate": COPY, "replicate_levels": ["a"]}, "has no level 'b'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(mm.MismeasureError, match=message):
        fit(mm.IID(LEVEL, **options))
