"""A coefficient with no finite maximum leaves the others as they are without the rows that it separates."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from corrections import REPLICATES, cohort, estimates
from matplotlib.figure import Figure
from scipy import optimize, stats

import mismeasure as mm

QUICK_SIMEX = mm.SIMEX(simulations=2, se="sandwich")


def grouped(family, empty, rows=480, levels=6):
    data = cohort(2, rows, family).assign(g=pd.Categorical(np.arange(rows) % levels))
    column = "y" if family in ("binomial", "poisson") else "d"
    return data.assign(**{column: data[column] * ~data.g.isin(empty)})


@pytest.mark.parametrize("empty", [[5], [0], [0, 2, 3]])
@pytest.mark.parametrize(("family", "theirs"), [("binomial", smf.logit), ("poisson", smf.poisson)])
def test_the_finite_estimates_are_those_of_the_other_rows(family, theirs, empty):
    data = grouped(family, empty)
    fit, kept = mm.fit("y ~ x + z + g", data, family=family, method="ml"), data[~data.g.isin(empty)]
    wanted = theirs("y ~ x + z + g", kept.assign(g=kept.g.astype(str))).fit(disp=False)
    assert estimates(fit, "xz") == pytest.approx(wanted.params[["x", "z"]], abs=1e-3)
    assert estimates(fit, "xz", "sd") == pytest.approx(wanted.bse[["x", "z"]], rel=3e-3)
    assert fit.log_likelihood == pytest.approx(wanted.llf, abs=1e-3)
    step = fit.difference("g", start=1).loc["g 4 vs 1"]
    contrast = wanted.t_test("g[T.4]" if 0 in empty else "g[T.4] - g[T.1]")
    assert step[["mean", "sd"]].tolist() == pytest.approx([contrast.effect.item(), contrast.sd.item()], abs=3e-3)
    assert fit.ratio("g", start=1).loc[f"g {empty[0]} vs 1", ["q2.5", "q97.5"]].tolist() == [0, np.inf]


def test_each_unbounded_coefficient_has_its_own_side():
    def limits(formula, data):
        table = mm.fit(formula, data, family="binomial", method="naive").summary()
        return table["mean"][np.isinf(table["sd"])].to_dict()

    assert limits("y ~ x + g", grouped("binomial", [2, 5])) == {"g[T.2]": -np.inf, "g[T.5]": -np.inf}
    assert limits("y ~ x + g", grouped("binomial", [0], levels=2)) == {"Intercept": -np.inf, "g[T.1]": np.inf}
    both = limits("y ~ g * z", grouped("binomial", [1], levels=2))
    assert both.pop("g[T.1]") == -np.inf and np.isnan(both.pop("g[T.1]:z")) and not both


@pytest.mark.parametrize(
    "method", ["naive", "rc", "eee", QUICK_SIMEX, "ml", mm.MI(5), mm.RC(se="bootstrap", resamples=10)]
)
@pytest.mark.parametrize("family", ["binomial", "weibull", "cox"])
def test_every_method_gives_the_other_coefficients(family, method):
    formula = "y ~ x + z + g" if family == "binomial" else "Surv(y, d) ~ x + z + g"
    data, options = grouped(family, [5]), {"family": family, "errors": REPLICATES, "method": method}
    fit, without = mm.fit(formula, data, **options), mm.fit(formula, data[data.g != 5].astype({"g": str}), **options)
    assert (abs(estimates(fit, "xz") - estimates(without, "xz")) < 0.7 * estimates(without, "xz", "sd")).all()
    assert fit.summary().loc["g[T.5]"].tolist() == [-np.inf, np.inf, -np.inf, -np.inf, np.inf]
    assert np.isfinite(fit.ratio("x")).all(axis=None) and fit.covariance()["g[T.5]"].isna().all()
    assert "no finite maximum there: g[T.5]." in " ".join(str(fit).split()) and fit.plot(figure=Figure()).axes


def test_the_profile_gives_the_finite_limit():
    data = grouped("poisson", [1], rows=60, levels=2)
    events, fall = data.y.sum(), stats.chi2.ppf(0.95, 1) / 2
    wanted = optimize.brentq(lambda b: events * np.log1p(np.exp(b)) - fall, -20, 5)
    fit = mm.fit("y ~ g", data, family="poisson", method="ml")
    assert fit.profile("g[T.1]") == pytest.approx((-np.inf, wanted), abs=0.02)


@pytest.mark.parametrize("method", ["ml", "rc", mm.MI(3)])
def test_counts_that_vary_too_little_have_an_infinite_size(method):
    data = cohort(1).assign(y=lambda d: np.random.default_rng(0).binomial(4, 1 / (1 + np.exp(-d.x))))
    options = {"errors": REPLICATES, "method": method}
    fit, poisson = (mm.fit("y ~ x + z", data, family=name, **options) for name in ("negative_binomial", "poisson"))
    assert fit.summary().loc["size", "mean"] == np.inf
    assert estimates(fit) == pytest.approx(estimates(poisson), abs=0.01 if method != mm.MI(3) else 0.05)


def test_a_level_in_which_a_missing_binary_covariate_is_never_seen_to_be_one():
    data = grouped("binomial", []).assign(b=lambda d: ((d.x > 0) & (d.g != 3)).where(d.index % 7 > 0).astype(float))
    options = {"family": "binomial", "errors": {"b": mm.Missing()}}
    fits = mm.compare("y ~ b + g", data, methods=["rc", "eee", "ml", "bayes"], **options).fits
    for name in ("rc", "eee", "ml"):
        assert fits[name].summary().loc["b~g[T.3]", "mean"] == -np.inf
        assert estimates(fits[name], "b") == pytest.approx(estimates(fits["bayes"], "b"), abs=0.15)


def test_when_nothing_is_finite_the_remedy_works():
    data = cohort(1, 80).assign(y=lambda d: d.z > 0)
    with pytest.raises(mm.ConvergenceError, match=r"separates the outcomes.*method='bayes'"):
        mm.fit("y ~ z", data, family="binomial", method="ml")
    for remedy in ({"method": "bayes"}, {"method": "ml", "priors": {"z": 3.0}}):
        assert np.isfinite(mm.fit("y ~ z", data, family="binomial", **remedy).summary()).all(axis=None)
