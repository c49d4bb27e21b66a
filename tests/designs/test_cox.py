"""Cox regression, against the partial likelihood of statsmodels and against exact sums over matched pairs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from references import misses
from scipy import optimize, stats
from scipy.special import expit
from statsmodels.duration.hazard_regression import PHReg

import mismeasure as mm

READ = {"x": mm.Classical(["w1", "w2"])}
FORMULA = "Surv(entry, t, d) ~ exact + z + offset(o) + strata(g)"
DESIGNS = {
    "one stratum": (1, "distinct"),
    "heavy ties": (3, "tied"),
    "thirty strata": (30, "distinct"),
    "hundreds of small strata": (300, "tied"),
    "matched sets": (400, "matched"),
}


@pytest.mark.parametrize("tied", [False, True], ids=["distinct", "tied"])
@pytest.mark.parametrize("strata", [1, 3])
@pytest.mark.parametrize("delayed", [False, True], ids=["from zero", "delayed"])
def test_agrees_with_the_partial_likelihood(rng, tied, strata, delayed, rows=1500):
    g, treated = rng.integers(0, strata, rows), rng.binomial(1, 0.4, rows)
    age, entry, power = rng.normal(60 + 4 * g, 10), rng.uniform(0, 4, rows) * delayed, np.array([2, 0.6, 1])[g]
    time = 6 * ((entry / 6) ** power + rng.exponential(np.exp(0.7 * treated - 0.06 * (age - 60)))) ** (1 / power)
    end = np.minimum(time, rng.uniform(4, 12, rows))
    data = pd.DataFrame({"entry": entry, "t": end, "d": (time == end) * 1, "g": g, "age": age, "treated": treated})
    if tied:
        data = data.assign(entry=np.floor(entry), t=np.ceil(end))

    # statsmodels counts someone as at risk at the very time of entry.
    start = data["entry"].to_numpy() + 1e-12 * delayed
    cox = PHReg(data["t"], data[["age", "treated"]], data["d"], entry=start, strata=g, ties="breslow").fit()
    rows = zip(["age", "treated"], cox.params, cox.bse, *cox.conf_int().T)
    want = {name: dict(zip(["mean", "sd", "q2.5", "q97.5"], row)) for name, *row in rows}
    formula = f"Surv({'entry, ' * delayed}t, d) ~ age + treated{' + strata(g)' * (strata > 1)}"
    found = misses(mm.fit(formula, data, family="cox").summary(), want)
    assert not found, found


def cohort(rng, strata, times="distinct", rows=1200, frailty=0.0):
    g, centre, z, o = np.arange(rows) % strata, rng.integers(0, 25, rows), rng.binomial(1, 0.4, rows), rng.random(rows)
    x, entry = rng.normal(50 + rng.normal(size=strata)[g]), rng.uniform(0, 1, rows)
    eta = 0.5 * (x - 50) - 0.4 * z + o + rng.normal(0, 0.5, strata)[g] + frailty * rng.normal(size=25)[centre]
    length = rng.exponential(np.exp(1 - eta))
    time, event = entry + np.minimum(length, 2), length < 2
    if times == "tied":
        entry, time = np.floor(2 * entry), np.ceil(2 * time)
    if times == "matched":
        entry, time, event = 0 * entry, 1 + 0 * time, length == length.reshape(-1, strata).min(0)[g]
    columns = {"entry": entry, "t": time, "d": 1 * event, "g": g, "centre": centre, "exact": x, "z": z, "o": o}
    return pd.DataFrame(columns | {"w1": rng.normal(x, 0.7), "w2": rng.normal(x, 0.7)})


def partial_likelihood(data, ties="breslow"):
    options = {
        "entry": data["entry"].to_numpy() + 1e-12,
        "strata": data["g"].to_numpy(),
        "offset": data["o"].to_numpy(),
    }
    return PHReg(data["t"], data[["exact", "z"]], data["d"], ties=ties, **options).fit()


@pytest.mark.parametrize("design", DESIGNS)
def test_every_method_gives_the_partial_likelihood(rng, design):
    """RC, EEE and SIMEX estimate their standard errors from the scatter of the units, and so agree only roughly."""
    data = cohort(rng, *DESIGNS[design])
    peer = partial_likelihood(data)
    limits = {"bayes": 0.005, "naive": 1e-4, "ml": 1e-4, mm.MI(m=2): 1e-4, "rc": 0.2, "eee": 0.2, "simex": 0.3}
    for method, limit in limits.items():
        fit = mm.fit(FORMULA, data, family="cox", method=method, seed=1)
        summary = fit.summary()
        assert (abs(summary["mean"] - peer.params) < (0.08 if method == "bayes" else 1e-3) * peer.bse).all(), method
        assert summary["sd"].to_numpy() == pytest.approx(peer.bse, rel=limit), method
        if method == "ml":
            assert fit.log_likelihood == pytest.approx(peer.llf, abs=1e-6)


@pytest.mark.parametrize("design", ["heavy ties", "hundreds of small strata"])
def test_efron_ties(rng, design):
    data, family = cohort(rng, *DESIGNS[design]), mm.Cox(ties="efron")
    peer, fit = partial_likelihood(data, "efron"), mm.fit(FORMULA, data, family=family, method="ml")
    assert fit.summary()[["mean", "sd"]].T.to_numpy() == pytest.approx(np.array([peer.params, peer.bse]), rel=1e-4)
    assert fit.log_likelihood == pytest.approx(peer.llf, abs=1e-6)
    corrected = mm.fit(FORMULA.replace("exact", "x"), data, family=family, errors=READ)
    assert abs(corrected.summary().loc["x", "mean"] - peer.params[0]) < 1.5 * peer.bse[0]
    assert "Efron" in str(corrected)


def test_the_sandwich_is_that_of_lin_and_wei(rng):
    from lifelines import CoxPHFitter

    data = cohort(rng, 3, rows=400)[["t", "d", "exact", "z", "g"]]
    peer = CoxPHFitter().fit(data, "t", "d", strata="g", robust=True)
    fit = mm.fit("Surv(t, d) ~ exact + z + strata(g)", data, family="cox", method=mm.Naive(se="sandwich"))
    assert fit.summary()["sd"].to_numpy() == pytest.approx(peer.standard_errors_.to_numpy(), rel=0.003)


def test_centres_within_strata_agree_with_a_parameter_for_every_event_time(rng):
    """Each stratum's level takes a degree of freedom from the centres."""
    data = cohort(rng, 1, "tied", 1000, frailty=0.7).assign(g=lambda d: d["centre"] % 5)
    formula = "Surv(entry, t, d) ~ exact + (1 | centre) + strata(g)"
    free, explicit = (mm.fit(formula, data, family="cox", pieces=pieces).summary() for pieces in (None, 20))
    assert not misses(free, explicit.loc[["exact", "sd(centre)"]].to_dict("index"))


def test_a_frailty_agrees_with_a_parameter_for_every_event_time(rng):
    data, formula = cohort(rng, 1, "tied", frailty=0.5), "Surv(entry, t, d) ~ x + z + (1 | centre)"
    free, explicit = (mm.fit(formula, data, family="cox", errors=READ, pieces=pieces) for pieces in (None, 20))
    assert not misses(free.summary(), explicit.summary().loc[["x", "z", "sd(centre)"]].to_dict("index"))
    assert not misses(free.random_effects("centre"), explicit.random_effects("centre").to_dict("index"))
    for groups in ("fitted", "new"):
        got, want = (fit.survival(data.head(2), [1, 3], groups=groups, draws=8192) for fit in (free, explicit))
        assert not misses(got, want.to_dict("index"), 1.5)


def test_matched_pairs_with_error_agree_with_the_exact_likelihood(rng, pairs=3000):
    """Maximising over each pair's baseline would give about 0.6. Only the leading term of its integral is added."""
    dose = rng.normal(size=(2, pairs))
    first = rng.random(pairs) < expit(np.subtract(*rng.normal(dose, 0.5)))
    gap, nodes = np.subtract(*dose) * np.where(first, 1, -1), np.linspace(-6, 6, 61)

    def loss(slope):
        return -np.log(stats.norm.pdf(nodes) @ expit(slope * (gap + np.sqrt(0.5) * nodes[:, None]))).sum()

    best = optimize.minimize_scalar(loss, (0.5, 1.5)).x
    error = 0.01 / np.sqrt(loss(best + 0.01) + loss(best - 0.01) - 2 * loss(best))
    data = {"t": np.ones(2 * pairs), "d": np.r_[first, ~first], "dose": dose.ravel(), "g": np.tile(range(pairs), 2)}
    fit = mm.fit("Surv(t, d) ~ x + strata(g)", data, family="cox", errors={"x": mm.Berkson("dose", sd=0.5)})
    assert fit.summary().loc["x", "mean"] == pytest.approx(best, rel=0.02)
    assert fit.summary().loc["x", "sd"] == pytest.approx(error, rel=0.1)


@pytest.mark.parametrize(
    "method", ["bayes", "ml", "rc", "eee", mm.MI(m=10), mm.RC(se="bootstrap", resamples=20)], ids=str
)
def test_sets_that_are_matched_on_the_exposure(rng, method):
    data = cohort(rng, 600, "matched", 1800)
    fit = mm.fit(FORMULA.replace("exact", "x"), data, family="cox", errors=READ, method=method, seed=1)
    peer, (mean, sd) = partial_likelihood(data), fit.summary().loc["x", ["mean", "sd"]]
    assert "x~sd(g)" in fit.study.parameters
    assert abs(mean - peer.params[0]) < 1.5 * peer.bse[0] and 0.8 < sd / peer.bse[0] < 1.7


@pytest.mark.parametrize("rows", [150, 500])
def test_levels_without_events(rng, rows):
    data = cohort(rng, 1, rows=rows)
    data["level"] = np.where(data["d"] == 1, data["centre"] % 4, data["centre"] % 7)
    kept = data[data["level"] < 4]
    whole, part = (
        mm.fit("Surv(t, d) ~ x + C(level)", one, family="cox", errors=READ, adapt=False) for one in (data, kept)
    )
    assert whole.record["verified"] and (whole.summary().filter(regex=r"^C.*[456]", axis=0)["q50"] < -1.5).all()
    assert abs(whole.summary().loc["x", "mean"] - part.summary().loc["x", "mean"]) < 0.5 * part.summary().loc["x", "sd"]


def test_survival_bands_hold_the_doubt_about_the_baseline(rng):
    """At the covariate's mean, with no effect, they are those of Nelson and Aalen."""
    time = rng.exponential(size=300)
    data = pd.DataFrame({"t": time, "d": np.ones(300), "z": np.tile([-1.0, 1.0], 150)})
    curve = mm.fit("Surv(t, d) ~ z", data, family="cox", priors={"z": 0}).survival({"z": [0.0]}, [0.3, 1.0])
    at_risk = [(300 - np.arange(np.sum(time <= by))) for by in (0.3, 1.0)]
    want = np.exp([-np.sum(1 / n) for n in at_risk])
    assert curve["mean"].to_numpy() == pytest.approx(want, abs=0.003)
    assert curve["sd"].to_numpy() == pytest.approx(want * np.sqrt([np.sum(1 / n**2) for n in at_risk]), rel=0.07)


def test_the_average_row_has_a_relative_hazard_of_one(rng):
    data = cohort(rng, 1, rows=300)
    fit = mm.fit("Surv(t, d) ~ exact + z", data, family="cox")
    assert fit.predict(data[["exact", "z"]].mean().to_frame().T)["mean"].iloc[0] == pytest.approx(1)


def test_left_out_densities_can_be_compared_with_those_of_other_baselines(rng):
    data, formula = cohort(rng, 1, rows=800).assign(t=lambda d: d["t"] - d["entry"]), "Surv(t, d) ~ x + z"
    free = mm.fit(formula, data, family="cox", errors=READ).loo()
    explicit = mm.fit(formula, data, family="cox", errors=READ, pieces="auto").loo()
    assert abs(free.difference(explicit)["elpd"]) < 6
    assert np.corrcoef(free.pointwise["elpd"], explicit.pointwise["elpd"])[0, 1] > 0.98


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("x + z + strata(g)", {}),
        ("x + (1 | centre) + strata(g)", {}),
        ("x + z", {"family": mm.Cox(ties="efron")}),
        ("x + z", {"effects": {"centre": mm.RW1()}}),
        ("x + z + strata(g)", {"pieces": "auto", "priors": {"baseline[0,1]": mm.GaussianPrior(-1, 1)}}),
    ],
    ids=["strata", "frailty", "efron", "field", "pieces"],
)
def test_all_that_follows_a_fit(rng, tmp_path, right, options):
    data = cohort(rng, 2, rows=200, frailty=0.5).assign(t=lambda d: np.ceil(50 * d["t"]) / 50)
    fit = mm.fit(f"Surv(entry, t, d) ~ {right}", data, errors=READ, seed=1, **{"family": "cox"} | options)
    true = fit.true_values("x")
    assert ((true["q2.5"] < data["exact"]) & (data["exact"] < true["q97.5"])).mean() > 0.88
    assert np.corrcoef(np.mean([one["x"] for one in fit.impute(10)], 0), true["mean"])[0, 1] > 0.97
    assert 1 < fit.loo(draws=64).p < 40 and len(fit.check().findings) and "baseline hazard" in str(fit)
    replicates = next(iter(fit.to_arviz(64).posterior_predictive.values())).to_numpy()
    ends = (data["entry"] + 2).to_numpy()
    assert (replicates > data["entry"].to_numpy()).all() and abs((replicates < ends).mean() - data["d"].mean()) < 0.06
    fit.save(tmp_path / "fit.nc")
    for other in (mm.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        want = fit.survival(data.head(2), [1, 2], draws=64)
        pd.testing.assert_frame_equal(other.survival(data.head(2), [1, 2], draws=64), want, rtol=0.01)
