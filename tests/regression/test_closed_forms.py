"""The closed forms behind MEB, MEC and Copy, and the marginal likelihoods found by dense integration."""

import numpy as np
import pandas as pd
import pytest
from references import CASES, condition, figures, misses, on_grid
from scipy import stats

import mismeasure as mm

N = 30
RNG = np.random.default_rng(1)
W, D = np.round(RNG.normal(size=N), 1), RNG.uniform(0.5, 2, N)  # rounding makes ties
Y = 0.3 + 0.8 * W + RNG.normal(0, 0.6, N)
ALPHA = mm.Intercept(mm.GaussianPrior(0.1, 2.0))
STRATEGIES = ["units", "laplace"]


def regress(x, y, sigma, intercept=ALPHA, strategy="units", int_strategy="auto", **copy):
    likelihood = mm.CopyTargetLikelihood(mm.GaussianLikelihood(sigma), mm.Copy(x, **copy))
    return mm.inla(mm.LatentGaussianModel(likelihood, [intercept, x]), y, strategy=strategy, int_strategy=int_strategy)


def assert_gaussian(result, mean, variance, design, y, log_readings=0.0):
    """`mean` and `variance` are those of x before the outcome is seen, and the outcome's sd is 0.5."""
    design = np.column_stack([np.ones(len(y)), design])
    moments, log_marginal = condition(np.append(0.1, mean), np.diag(np.append(4.0, variance)), design, 0.25, y)
    got = pd.concat([result.fixed_effects(), result.random_effects("x")])
    assert got[["mean", "sd"]].to_numpy() == pytest.approx(moments, abs=3e-3)
    assert got["q97.5"].to_numpy() == pytest.approx(moments @ [1, 1.959964], abs=1e-2)
    assert result.log_marginal_likelihood == pytest.approx(log_marginal + log_readings, abs=5e-3)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_meb_centres_each_true_value_on_its_proxy(strategy):
    result = regress(mm.MEB(W, tau_u=4.0, weights=D), Y, 0.5, strategy=strategy, beta=0.8)
    assert_gaussian(result, W, 1 / (4 * D), 0.8 * np.eye(N), Y)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_mec_is_the_conjugate_update_times_the_density_of_the_readings(strategy):
    w = np.where(np.arange(N) == 3, np.nan, W)
    result = regress(mm.MEC(w, tau_u=9.0, mu_x=0.2, tau_x=1.5, weights=D), Y, 0.5, strategy=strategy, beta=0.8)
    reading = 9 * D * ~np.isnan(w)
    log_readings = np.nansum(stats.norm.logpdf(w, 0.2, np.sqrt(1 / 1.5 + 1 / (9 * D))))
    assert_gaussian(
        result, (1.5 * 0.2 + reading * W) / (1.5 + reading), 1 / (1.5 + reading), 0.8 * np.eye(N), Y, log_readings
    )


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_copy_adds_beta_times_weights_times_the_indexed_values(strategy):
    index = np.arange(N) % 7  # the last of the eight units has no row
    result = regress(mm.MEB(W[:8], tau_u=4.0), Y, 0.5, strategy=strategy, beta=-1.2, index=index, weights=D)
    assert_gaussian(result, W[:8], np.full(8, 0.25), -1.2 * D[:, None] * np.eye(8)[index], Y)


def test_a_free_slope_is_not_attenuated():
    def log_joint(beta):
        rows = stats.norm.logpdf(Y, 0.3 + beta * 0.8 * W, np.sqrt(0.25 + beta**2 * 0.2)) + stats.norm.logpdf(
            W, 0, 1.25**0.5
        )
        return rows.sum(-1, keepdims=True) + stats.norm.logpdf(beta, 0, 3)

    x = mm.MEC(W, tau_u=4.0, mu_x=0.0, tau_x=1.0)
    result = regress(x, Y, 0.5, mm.Intercept(0.3), beta=mm.GaussianPrior(0, 3))
    want, log_marginal = on_grid(log_joint, {"x": (0, 2.5)}, 201)
    assert misses(result.hyperparameters(), want) == {}
    assert result.log_marginal_likelihood == pytest.approx(log_marginal, abs=0.02)


PC = mm.PCPrecision(3, 0.05)
EXACT = {
    "meb_gaussian": (lambda w: mm.MEB(w, tau_u=mm.GammaPrecision(40, 10)), mm.GammaPrecision(2, 0.2)),
    "mec_gaussian": (lambda w: mm.MEC(w, tau_u=25.0, mu_x=0.0, tau_x=1.0), PC),
    "mec_gaussian_free": (lambda w: mm.MEC(w, tau_u=25.0, mu_x=0.0, tau_x=PC), PC),
}


@pytest.mark.parametrize("int_strategy", ["auto", "grid"])
@pytest.mark.parametrize("case", EXACT)
def test_marginal_likelihoods_by_dense_integration(case, int_strategy):
    data, (make, sigma), nuts = pd.read_csv(CASES[case] / "data.csv"), EXACT[case], figures(case, "nuts")
    intercept, beta = mm.Intercept(mm.GaussianPrior(0, 10)), mm.GaussianPrior(1.0, 0.5)
    result = regress(make(data["w"]), data["y"], sigma, intercept, int_strategy=int_strategy, beta=beta)
    assert result.log_marginal_likelihood == pytest.approx(figures(case, "exact")["log_marginal_likelihood"], abs=0.05)
    assert misses(pd.concat([result.fixed_effects(), result.hyperparameters()]), nuts["parameters"]) == {}
    assert misses(result.random_effects("x").rename(index=str), nuts["true_values"]["x"]) == {}
