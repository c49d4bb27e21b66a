"""The eliminated Cox baseline: its value, its gradient and its cost."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import mismeasure as mm
from mismeasure.inference import LogPosterior, find_mode, log_posterior
from mismeasure.inference.cox import baseline
from mismeasure.study.study import compile_study

READ = {"x": mm.Classical(["w1", "w2"])}
MODELS = {
    "exact": ("w1 + z + strata(set)", {}),
    "rows": ("x + z", {"errors": READ}),
    "small strata": ("x + z + strata(set)", {"errors": {"x": mm.Classical(["w1", "w2"], given="z")}}),
    "strata as clusters": ("x + strata(set)", {"errors": {"x": mm.Classical(["w1", "w2"], given="(1 | set)")}}),
    "spline": ("ns(x, df=2) + offset(z)", {"errors": READ}),
    "frailty": ("x + (1 | centre)", {"errors": READ}),
    "frailty across strata": ("w1 + (1 | centre) + strata(set)", {}),
    "a level for each stratum": ("x + (1 | centre) + strata(half)", {"errors": READ}),
    "efron": ("x + strata(set)", {"errors": READ, "family": mm.Cox(ties="efron")}),
    "empty level": ("x + spared", {"errors": READ}),
    "field": ("x + z", {"errors": READ, "effects": {"centre": mm.RW1()}}),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def cohort(rng, rows):
    x, z, entry, centre = *rng.normal(size=(2, rows)), rng.uniform(0, 1, rows), rng.integers(0, 8, rows)
    time = entry + rng.exponential(np.exp(-0.7 * x - 0.3 * z + np.sin(centre)))
    columns = {"entry": entry, "t": np.minimum(time, 2.5), "d": 1 * (time < 2.5), "z": z, "centre": centre}
    columns |= {"spared": (1 - columns["d"]) * (centre < 3), "half": centre % 2, "day": np.ceil(columns["t"])}
    return pd.DataFrame(columns | {"set": np.arange(rows) // 5, "w1": rng.normal(x, 0.7), "w2": rng.normal(x, 0.7)})


def model_of(name, data):
    right, options = MODELS[name]
    left = "Surv(entry, day, d)" if name == "efron" else "Surv(entry, t, d)"
    return compile_study(f"{left} ~ {right}", data, **{"family": "cox"} | options).model


@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_is_that_of_the_value(rng, name):
    target = LogPosterior(model_of(name, cohort(rng, 200)))
    mode = find_mode(target)
    target = target.fork()
    point, steps = mode.point + mode.basis @ rng.normal(0, 0.7, len(mode.point)), 0.05 * mode.basis.T
    above, below = (target.evaluate(point + sign * steps)[0] for sign in (1, -1))
    assert target.evaluate(point[None])[1][0] @ mode.basis == pytest.approx((above - below) / 0.1, abs=0.01)


def test_the_value_is_the_maximum_over_the_jumps(rng, monkeypatch):
    monkeypatch.setattr(baseline, "WORTH_AVERAGING", np.inf)
    data = cohort(rng, 40)
    errors = {"x": mm.Berkson("w1", sd=0.6)}
    model = compile_study("Surv(entry, t, d) ~ x", data, family="cox", errors=errors).model
    entry, time, failed, dose = data["entry"].values, data["t"].values, data["d"].values == 1, data["w1"].values
    at_risk = (entry[:, None] < time[failed]) & (time[failed] <= time[:, None])
    nodes = np.linspace(-8, 8, 161)
    eta = 0.8 * (dose + 0.6 * nodes[:, None])

    def loss(log_jumps):
        rows = 0.1 * stats.norm.pdf(nodes) @ np.exp(failed * eta - (at_risk @ np.exp(log_jumps)) * np.exp(eta))
        return -(log_jumps + 1).sum() - np.log(rows).sum()

    want = -optimize.minimize(loss, np.full(failed.sum(), -3.0)).fun
    assert LogPosterior(model, prior=False).evaluate(np.array([[0.8]]))[0][0] == pytest.approx(want, abs=2e-3)


@pytest.mark.parametrize("rows", [1000, 20_000])
def test_a_point_takes_few_passes_whatever_the_size(rng, monkeypatch, rows):
    counts, one_pass = [], baseline.ProfiledBaseline._pass
    monkeypatch.setattr(
        baseline.ProfiledBaseline, "_pass", lambda self, at, *rest: counts.append(len(at)) or one_pass(self, at, *rest)
    )
    fit = mm.fit("Surv(entry, t, d) ~ x + z", cohort(rng, rows), family="cox", errors=READ, adapt=False)
    assert sum(counts) < 4 * fit.record["evaluations"]


@pytest.mark.parametrize("name", ["rows", "spline", "frailty", "empty level"])
def test_stopping_early_hardly_moves_the_gradient(rng, monkeypatch, name):
    target = LogPosterior(model_of(name, cohort(rng, 1000)))
    mode = find_mode(target)
    points = mode.point + rng.normal(0, 0.5, (40, len(mode.point))) @ mode.basis.T
    log, slopes = target.fork().evaluate(points)
    for_rules = target.fork().evaluate_corrected(points)[1]
    monkeypatch.setattr(log_posterior, "FOR_POSTERIOR", 1e-7)
    exact_log, exact_slopes = target.fork().evaluate(points)
    assert np.abs(log - exact_log).max() < 1e-4 and np.abs((slopes - exact_slopes) @ mode.basis).max() < 2e-3
    assert np.abs((for_rules - exact_slopes) @ mode.basis).max() < 0.02
