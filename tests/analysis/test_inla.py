"""Latent Gaussian models, end to end, against dense algebra and brute-force integration."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from references import condition, misses, on_grid
from scipy import linalg, sparse, special, stats

import mismeasure as mm

RNG = np.random.default_rng(2)
ROWS, SIZE = 40, 8
INDEX, Z = RNG.permutation(np.arange(ROWS) % SIZE), RNG.normal(size=ROWS)
Y = 1 + np.sin(INDEX) + 0.5 * Z + RNG.normal(0, 0.5, ROWS)
EYE, UNIT = np.eye(SIZE), mm.GaussianPrior(0.0, 1.0)
RING, STEPS = np.roll(EYE, 1, 1) - EYE, np.diff(EYE, axis=0)
EDGES = [(0, 1), (1, 2), (2, 3), (4, 5), (5, 6)]


def intrinsic(root):
    covariance = np.linalg.pinv(root.T @ root, 1e-11)
    return covariance / stats.gmean(covariance.diagonal())


@dataclass(frozen=True, eq=False)
class Leroux(mm.StructuredComponent):
    """Precision share * D'D + (1 - share) * I along a line."""

    share: mm.Prior | float = 0.5

    def hyperparameters(self):
        return (mm.Parameter("share", self.share, "probability"),)

    def structure(self, levels):
        eye = np.eye(len(levels))
        steps = np.diff(eye, axis=0)
        return mm.Structure([steps.T @ steps, eye], lambda share: (share, 1 - share))


BESAG = linalg.block_diag(intrinsic(STEPS[:3, :4]), intrinsic(STEPS[:2, :3]), 1.0)
OPTIONS = {"index": INDEX, "sd": 0.8, "name": "u"}
TWINS = {
    "iid": (mm.IID(**OPTIONS), EYE),
    "rw1": (mm.RW1(**OPTIONS), intrinsic(STEPS)),
    "rw1 cyclic": (mm.RW1(cyclic=True, **OPTIONS), intrinsic(RING)),
    "rw2 cyclic": (mm.RW2(cyclic=True, **OPTIONS), intrinsic(RING @ RING)),
    "ar1": (mm.AR1(rho=0.6, **OPTIONS), linalg.toeplitz(0.6 ** np.arange(SIZE))),
    "besag": (mm.Besag(EDGES, **OPTIONS), BESAG),
    "bym2": (mm.BYM2(EDGES, phi=0.7, **OPTIONS), 0.7 * BESAG + 0.3 * EYE),
    "bym2 all spatial": (mm.BYM2(EDGES, phi=1.0, **OPTIONS), BESAG),
    "generic": (mm.Generic(RING.T @ RING + EYE, **OPTIONS), np.linalg.inv(RING.T @ RING + EYE)),
    "the user's own": (Leroux(**OPTIONS), 2 * np.linalg.inv(STEPS.T @ STEPS + EYE)),
    "sd of zero": (mm.RW1(**OPTIONS | {"sd": 0.0}), 0 * EYE),
}


def assert_twin(result, names, covariance, design, y=Y, noise=0.25, lost=0.0):
    moments, log_marginal = condition(np.zeros(len(covariance)), covariance, design, noise, y)
    got = pd.concat([result.fixed_effects(), *map(result.random_effects, names)])
    assert got[["mean", "sd"]].to_numpy() == pytest.approx(moments, abs=3e-3)
    assert result.log_marginal_likelihood == pytest.approx(log_marginal + lost, abs=5e-3)


def gaussian(*components, y=Y, **options):
    fixed = [mm.Intercept(UNIT), mm.FixedEffects({"z": Z}, UNIT)]
    return mm.inla(mm.LatentGaussianModel(mm.GaussianLikelihood(0.5), [*fixed, *components], **options), y)


DESIGN = np.column_stack([np.ones(ROWS), Z, EYE[INDEX]])


@pytest.mark.parametrize("name", TWINS)
def test_each_component_against_its_dense_twin(name):
    component, covariance = TWINS[name]
    assert_twin(gaussian(component), "u", linalg.block_diag(np.eye(2), 0.64 * covariance), DESIGN)


def test_the_trend_of_rw2_is_the_limit_of_a_wide_prior():
    trend = (np.arange(SIZE) - 3.5) / np.sqrt(42)
    covariance = 0.64 * intrinsic(np.diff(EYE, 2, axis=0)) + 1e5 * np.outer(trend, trend)
    lost = 0.5 * np.log(2 * np.pi * 1e5)
    assert_twin(gaussian(mm.RW2(**OPTIONS)), "u", linalg.block_diag(np.eye(2), covariance), DESIGN, lost=lost)


def test_crossed_effects_an_offset_and_empty_responses():
    other, seen = np.arange(ROWS) % 3, np.arange(ROWS) != 5
    result = gaussian(TWINS["rw1"][0], mm.IID(other, sd=1.0, name="v"), y=np.where(seen, Y, np.nan), offset=Z**2)
    covariance = linalg.block_diag(np.eye(2), 0.64 * intrinsic(STEPS), np.eye(3))
    assert_twin(result, "uv", covariance, np.hstack([DESIGN, np.eye(3)[other]])[seen], (Y - Z**2)[seen])


@pytest.mark.parametrize(("make", "covariance"), [(mm.IID, EYE), (mm.RW1, intrinsic(STEPS))])
def test_a_projector_that_mixes_levels(make, covariance):
    design = np.column_stack([np.ones(ROWS), Z, 0.7 * EYE[INDEX] + 0.3 * EYE[INDEX - 1]])
    result = gaussian(make(levels=SIZE, sd=1.0, name="u"), projector=mm.LinearProjector(sparse.csr_array(design)))
    assert_twin(result, "u", linalg.block_diag(np.eye(2), covariance), design)


def test_one_list_of_components_spans_the_rows_of_all_likelihoods():
    likelihoods = [mm.GaussianLikelihood(0.5), mm.GaussianLikelihood(1.0)]
    model = mm.LatentGaussianModel(likelihoods, [mm.Intercept(UNIT), mm.FixedEffects(Z, UNIT), TWINS["iid"][0]])
    covariance, noise = linalg.block_diag(np.eye(2), 0.64 * EYE), np.repeat([0.25, 1.0], [25, 15])
    assert_twin(mm.inla(model, [Y[:25], Y[25:]]), "u", covariance, DESIGN, noise=noise)


def test_the_hyperparameters_of_a_users_component():
    component = Leroux(mm.BetaPrior(4, 4), index=INDEX, sd=mm.LogNormalPrior(0, 0.3), name="u")

    @np.vectorize
    def log_joint(sd, share):
        covariance = sd**2 * np.linalg.inv(share * STEPS.T @ STEPS + (1 - share) * EYE)
        _, log_marginal = condition(np.zeros(SIZE + 2), linalg.block_diag(np.eye(2), covariance), DESIGN, 0.25, Y)
        return log_marginal + stats.lognorm.logpdf(sd, 0.3) + stats.beta.logpdf(share, 4, 4)

    want, log_marginal = on_grid(log_joint, {"sd(u)": (0.2, 2.4), "share(u)": (0.005, 0.995)}, 25)
    result = gaussian(component)
    assert misses(result.hyperparameters(), want) == {}
    assert result.log_marginal_likelihood == pytest.approx(log_marginal, abs=0.05)


class NegativeBinomial(mm.Likelihood):
    def hyperparameters(self):
        return (mm.Parameter("size", mm.LogNormalPrior(1.0, 0.5), "sd"),)

    def log_density(self, eta, state):
        return stats.nbinom.logpmf(state["y"], state["size"], special.expit(np.log(state["size"]) - eta))


def blurred(log_density, mean, sd):
    """log E p(y | eta) for eta ~ N(mean, sd^2), by a Gauss-Hermite rule."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(24)
    return np.log(
        sum(weight * np.exp(log_density(mean + sd * node)) for node, weight in zip(nodes, weights / weights.sum()))
    )


def test_a_users_likelihood_with_a_mismeasured_covariate():
    rng = np.random.default_rng(3)
    w = rng.normal(size=80)
    y = rng.negative_binomial(3, 3 / (3 + np.exp(1 + 0.6 * rng.normal(w, 0.5))))

    def log_joint(beta, size):
        rows = blurred(lambda eta: stats.nbinom.logpmf(y, size, size / (size + np.exp(eta))), 1 + beta * w, beta / 2)
        return rows.sum(-1, keepdims=True) + stats.norm.logpdf(beta) + stats.lognorm.logpdf(size, 0.5, scale=np.e)

    x = mm.MEB(w, tau_u=4.0)
    likelihood = mm.CopyTargetLikelihood(NegativeBinomial(), mm.Copy(x, UNIT))
    result = mm.inla(mm.LatentGaussianModel(likelihood, [mm.Intercept(1.0), x]), y)
    want, log_marginal = on_grid(log_joint, {"x": (0, 1.2), "size": (0.5, 16)})
    assert misses(result.hyperparameters(), want) == {}
    assert result.log_marginal_likelihood == pytest.approx(log_marginal, abs=0.05)


def test_weibull_with_delayed_entry():
    rng = np.random.default_rng(4)
    time, entry = rng.weibull(1.5, 200) * np.exp(0.5 / 1.5), rng.uniform(0, 1.5, 200)
    time, entry = time[time > entry], entry[time > entry]
    event, time = time < 2.5, np.minimum(time, 2.5)

    def log_joint(intercept, shape):
        law = stats.weibull_min(shape, scale=np.exp(-intercept / shape))
        rows = np.where(event, law.logpdf(time), law.logsf(time)) - law.logsf(entry)
        return rows.sum(-1, keepdims=True) + stats.norm.logpdf(intercept) + stats.lognorm.logpdf(shape, 1)

    result = mm.inla(mm.LatentGaussianModel(mm.WeibullLikelihood(event=event, entry=entry), [mm.Intercept(UNIT)]), time)
    want, log_marginal = on_grid(log_joint, {"Intercept": (-1.8, 1.2), "shape": (0.4, 2.7)}, 61)
    assert misses(result.summary(), want) == {}
    assert result.log_marginal_likelihood == pytest.approx(log_marginal, abs=0.05)


def test_a_joint_longitudinal_and_survival_model():
    rng, people, visits = np.random.default_rng(5), 60, 3
    b = rng.normal(size=people)
    marker, time = rng.normal(b[:, None], 0.7, (people, visits)), rng.exponential(np.exp(0.5 - 0.8 * b))
    event, time = time < 3, np.minimum(time, 3)

    def log_joint(intercept, beta, sd):
        variance = 1 / (sd**-2 + visits / 0.49)
        mean = variance * marker.sum(1) / 0.49
        markers = stats.norm.logpdf(marker, mean[..., None], 0.7).sum(-1) + stats.norm.logpdf(mean, 0, sd)
        deaths = blurred(lambda eta: event * eta - time * np.exp(eta), intercept + beta * mean, beta * variance**0.5)
        rows = markers + 0.5 * np.log(2 * np.pi * variance) + deaths
        return rows.sum(-1, keepdims=True) + stats.norm.logpdf(intercept) + stats.norm.logpdf(beta) + np.log(2) - 2 * sd

    ids = np.array([f"p{k}" for k in range(people)])
    level = mm.IID(np.repeat(ids, visits), sd=mm.PCPrecision(1, np.exp(-2)), name="level")
    death = mm.CopyTargetLikelihood(mm.WeibullLikelihood(1.0, event=event), mm.Copy(level, UNIT, index=ids))
    model = mm.LatentGaussianModel(
        {"marker": mm.GaussianLikelihood(0.7), "death": death},
        {"marker": [mm.Intercept(0.0), level], "death": [mm.Intercept(UNIT)]},
    )
    result = mm.inla(model, {"death": time, "marker": marker.ravel()})
    ranges = {"death~Intercept": (-1.6, 0.4), "level": (-0.3, 2.2), "sd(level)": (0.5, 1.7)}
    want, log_marginal = on_grid(log_joint, ranges, 25)
    assert list(result.summary().index) == list(want)
    assert misses(result.summary(), want) == {}
    assert result.log_marginal_likelihood == pytest.approx(log_marginal, abs=0.05)
    assert np.corrcoef(result.random_effects("level").loc[ids, "mean"], b)[0, 1] > 0.85


@pytest.mark.parametrize("family", ["gaussian", "weibull"])
def test_default_priors_follow_the_units(family):
    def slopes(unit, shift):
        x = mm.MEC(unit * Y + shift, tau_u=9 / unit**2)
        outcome = Y + Z[::-1]
        plain = mm.GaussianLikelihood() if family == "gaussian" else mm.WeibullLikelihood()
        model = mm.LatentGaussianModel(
            mm.CopyTargetLikelihood(plain, mm.Copy(x)), [mm.Intercept(), mm.FixedEffects({"z": unit * Z + shift}), x]
        )
        y = unit * outcome + shift if family == "gaussian" else unit * np.exp(-outcome)
        return mm.inla(model, y).summary().loc[["x", "z"]] * (1 if family == "gaussian" else unit)

    assert misses(slopes(1e4, 1e6), slopes(1.0, 0.0).to_dict("index"), share=0.5) == {}


@pytest.mark.parametrize("int_strategy", ["auto", "grid", "ccd", "eb"])
def test_the_three_tables(int_strategy):
    x = mm.MEC(Z, tau_u=25.0, mu_x=0.0, tau_x=mm.PCPrecision(3, 0.05), name="x")
    likelihood = mm.CopyTargetLikelihood(mm.GaussianLikelihood(), mm.Copy(x, beta=mm.GaussianPrior(1.0, 0.5)))
    result = mm.inla(mm.LatentGaussianModel(likelihood, [mm.Intercept(), x]), Y, int_strategy=int_strategy)
    tables = result.fixed_effects(), result.hyperparameters(), result.random_effects("x")
    assert [list(table.index) for table in tables] == [["Intercept"], ["x", "sigma", "x~sigma"], list(range(ROWS))]
    assert all(list(table) == ["mean", "sd", "q2.5", "q50", "q97.5"] for table in tables)
    assert result.hyperparameters().loc["x", "mean"] == pytest.approx(np.polyfit(Z, Y, 1)[0], abs=0.12)
    with pytest.raises(mm.ModelError, match="no latent component 'w'"):
        result.random_effects("w")


def plain(*components, y=Y, **options):
    return mm.LatentGaussianModel(mm.GaussianLikelihood(), components, **options).compile(y)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mm.MEC(Z), "needs `tau_u`"),
        (lambda: mm.MEB(Z, tau_u=0.0), "is a precision"),
        (lambda: mm.MEB([1, np.nan], tau_u=1.0), "empty: 1 row"),
        (lambda: plain(mm.MEC(Z, tau_u=0.2)), "whole spread"),
        (lambda: plain(mm.MEC(Z[:5], tau_u=25.0)), "5 levels, but enters a predictor with 40 rows"),
        (lambda: plain(mm.IID(INDEX), mm.IID(INDEX)), "2 components are named 'iid'"),
        (lambda: plain(mm.IID([None, *INDEX[1:]])), "index of 'iid' is empty"),
        (lambda: plain(mm.Intercept(), mm.Intercept()), "2 parameters are named 'Intercept'"),
        (lambda: plain(mm.Intercept(), mm.FixedEffects(np.ones(ROWS))), "constant"),
        (lambda: plain(mm.Intercept(), mm.FixedEffects({"a": Z, "b": 2 * Z + 1})), "'b' is .* linear combination"),
        (lambda: mm.FixedEffects({"age": [1, np.nan]}), "'age' is empty"),
        (lambda: mm.FixedEffects({"age": Z}, {"agee": 1.0}), "Did you mean 'age'"),
        (lambda: plain(mm.Intercept), "must list components"),
        (lambda: plain(mm.Intercept(), projector=mm.LinearProjector(np.ones((ROWS, 2)))), "40 rows and 1 values"),
        (lambda: plain(mm.Intercept(), y=[1, np.inf]), "infinite"),
        (lambda: plain(mm.Intercept(), y=[np.nan]), "no observed value"),
        (lambda: mm.Copy(mm.Intercept()), "latent component"),
        (lambda: mm.LatentGaussianModel([mm.PoissonLikelihood()] * 2).compile(Y), "The likelihoods are"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(mm.MismeasureError, match=message):
        build()
