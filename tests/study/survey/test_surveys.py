"""Survey designs against the textbook's linearisation, and their refusals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import mismeasure as mm

N, STRATA, EACH = 960, 8, 3
DESIGN = {"weights": "weight", "strata": "stratum", "clusters": "psu"}
ERRORS = {"x": mm.Classical(["w1", "w2"])}


@pytest.fixture(scope="module")
def data():
    rng, cluster = np.random.default_rng(4), np.arange(N) % (STRATA * EACH)
    true, z = rng.normal(size=N), rng.normal(size=N)
    eta = (0.6 + rng.normal(0, 0.25, STRATA * EACH)[cluster]) * true + 0.3 * z
    y = rng.normal(eta)
    columns = {"true": true, "z": z, "y": y, "ill": rng.binomial(1, expit(eta)), "t": rng.exponential(np.exp(-eta))}
    columns |= {"w1": rng.normal(true, 0.5), "w2": rng.normal(true, 0.5), "d": rng.random(N) < 0.7}
    weight = 1000 * rng.uniform(1, 3, N) * (1 + (y > 0))
    return pd.DataFrame(columns | {"weight": weight, "stratum": cluster // EACH, "psu": cluster % EACH})


def linearised(data, chosen=None, lonely=None, drawn=0.0):
    """Weighted least squares of y on true and z: the estimates and their standard errors."""
    design = np.column_stack([np.ones(len(data)), data["true"], data["z"]])
    weight = data["weight"].to_numpy() * (1 if chosen is None else np.asarray(chosen))
    bread = np.linalg.inv(design.T * weight @ design)
    estimate = bread @ design.T @ (weight * data["y"])
    influence = pd.DataFrame((design.T * weight * (data["y"] - design @ estimate).to_numpy()).T @ bread, data.index)
    parts = []
    for _, totals in influence.groupby([data["stratum"], data["psu"]]).sum().groupby(level=0):
        if len(totals) > 1:
            parts.append(len(totals) * totals.var().to_numpy())
        elif lonely != "average":
            parts.append(totals.to_numpy()[0] ** 2 * (lonely == "adjust"))
    return estimate, np.sqrt((1 - drawn) * data["stratum"].nunique() * np.mean(parts, axis=0))


def assert_matches(fit, want, degrees):
    table, (estimate, error) = fit.summary().iloc[:3], want
    assert table["mean"].to_numpy() == pytest.approx(estimate, abs=1e-4)
    assert table["sd"].to_numpy() == pytest.approx(error, rel=1e-3)
    assert (table["q97.5"] - table["mean"]).to_numpy() == pytest.approx(stats.t.ppf(0.975, degrees) * error, rel=1e-3)


def fit_by(data, method="ml", missing=None, **design):
    return mm.fit("y ~ true + z", data, method=method, missing=missing, design=mm.Survey(**DESIGN | design))


@pytest.mark.parametrize("method", ["ml", "naive"])
def test_against_the_linearisation(data, method):
    assert_matches(fit_by(data, method), linearised(data), 16)


def test_the_posterior_has_the_same_intervals(data):
    fit, (estimate, error) = fit_by(data, "bayes"), linearised(data)
    table, reach = fit.summary().iloc[:3], stats.t.ppf(0.975, 16) * error
    assert table["q2.5"].to_numpy() == pytest.approx(estimate - reach, abs=0.03 * error.min())
    assert table["q97.5"].to_numpy() == pytest.approx(estimate + reach, abs=0.03 * error.min())
    assert fit.draws(20_000, seed=1).std().to_numpy() == pytest.approx(fit.summary()["sd"].to_numpy(), rel=0.03)


def test_rows_that_are_left_out_stay_in_the_design(data):
    """One cluster has no row left, and still counts as drawn."""
    chosen = (data["z"] > -0.5) & (data["stratum"] + data["psu"] > 0)
    want, outside = linearised(data, chosen), data.assign(z=data["z"].where(chosen))
    assert_matches(fit_by(outside.assign(adult=chosen), subgroup="adult"), want, 15)
    assert_matches(fit_by(outside.assign(age=chosen * 40), subgroup="age >= 20"), want, 15)
    assert_matches(fit_by(outside, missing="drop"), want, 15)
    assert_matches(fit_by(outside.assign(weight=data["weight"] * chosen)), want, 15)


@pytest.mark.parametrize("lonely", ["adjust", "average", "certainty"])
def test_a_stratum_with_one_cluster(data, lonely):
    data = data[(data["stratum"] != 2) | (data["psu"] == 0)]
    with pytest.raises(mm.DataError, match=r"'stratum' have only one cluster.*: 2\. .*lonely='adjust'"):
        fit_by(data)
    assert_matches(fit_by(data, lonely=lonely), linearised(data, lonely=lonely), 14)


@pytest.mark.parametrize("fpc", [0.25, 12])
def test_finite_population_correction(data, fpc):
    assert_matches(fit_by(data.assign(all=fpc), fpc="all"), linearised(data, drawn=0.25), 16)


def test_weights_alone(data):
    alone = data.assign(stratum=0, psu=np.arange(N))
    assert_matches(fit_by(data, strata=None, clusters=None), linearised(alone), N - 1)


@pytest.mark.parametrize("method", ["bayes", "rc"])
def test_the_scale_of_the_weights_changes_nothing(data, method):
    fits = [
        mm.fit("ill ~ x + z", data, family="binomial", errors=ERRORS, method=method, design=mm.Survey(**DESIGN | own))
        for own in ({}, {"weights": "weight / 1e9"})
    ]
    pd.testing.assert_frame_equal(fits[0].summary(), fits[1].summary(), rtol=1e-5)


def test_every_method_agrees(data):
    methods = ["bayes", "ml", "rc", "eee", mm.MI(20), mm.RC(se="bootstrap"), mm.SIMEX(simulations=4, resamples=30)]
    found = mm.compare("y ~ x + z", data, errors=ERRORS, design=mm.Survey(**DESIGN), methods=methods, seed=1)
    slopes = found.summary().xs("x", level="parameter")
    assert len(slopes) == len(methods), found.failures
    assert slopes["mean"].to_numpy() == pytest.approx(slopes["mean"]["ml"], abs=0.25 * slopes["sd"]["ml"])
    widths = slopes["q97.5"] - slopes["q2.5"]
    assert widths.iloc[:4].to_numpy() == pytest.approx(widths["ml"], rel=0.03)
    assert widths.to_numpy() == pytest.approx(widths["ml"], rel=0.25)


def test_hyperparameters_held_at_their_mode(data):
    fits = [mm.fit("y ~ true", data, design=mm.Survey(**DESIGN), int_strategy=rule) for rule in ("eb", "auto")]
    assert fits[0].summary().loc["true", "sd"] == pytest.approx(fits[1].summary().loc["true", "sd"], rel=0.02)


@pytest.mark.parametrize("clusters", [2, 3])
def test_replicate_weights_vary_as_the_design(data, clusters):
    data = data[data["psu"] < clusters]
    survey = fit_by(data).study.survey
    drawn, values = survey.replicate_weights(8000, np.random.default_rng(0)), data["y"].to_numpy()
    totals = np.bincount(survey.cluster, survey.weights * (values - np.average(values, weights=survey.weights)))
    want = survey.widening * survey.covariance(totals[:, None]).item() ** 0.5 / len(values)
    assert drawn.min() > 0
    assert (drawn @ values / drawn.sum(1)).std() == pytest.approx(want, rel=0.1)


def test_population_quantities_are_weighted(data):
    fit = mm.fit("y ~ x + z", data, errors=ERRORS, design=mm.Survey(**DESIGN))
    weighted = np.average(data["true"] > 0, weights=data["weight"])
    assert weighted - np.mean(data["true"] > 0) > 0.04
    assert fit.share("x", above=0)["mean"].item() == pytest.approx(weighted, abs=0.02)
    at_one = fit.standardise("x", [1.0])["mean"].item()
    assert fit.curve("x", [1.0], scale="mean")["mean"].item() == pytest.approx(at_one, abs=0.005)


def test_cox_against_lifelines(data):
    lifelines, columns = pytest.importorskip("lifelines"), data[["t", "d", "true", "z", "weight"]]
    other = lifelines.CoxPHFitter().fit(columns, "t", "d", weights_col="weight", robust=True)
    table = mm.fit("Surv(t, d) ~ true + z", data, family="cox", method="ml", design=mm.Survey("weight")).summary()
    assert table["mean"].to_numpy() == pytest.approx(other.params_.to_numpy(), abs=1e-3)
    assert table["sd"].to_numpy() == pytest.approx(other.standard_errors_.to_numpy(), rel=0.01)


def test_a_parameter_that_rests_on_its_prior_keeps_its_spread(data):
    prior, errors = mm.LogNormalPrior(np.log(0.5), 0.1), {"x": mm.Classical("w1")}
    fit = mm.fit("y ~ x + z", data, errors=errors, priors={"x~error_sd": prior}, design=mm.Survey(**DESIGN))
    assert fit.summary().loc["x~error_sd", "sd"] == pytest.approx(0.05, rel=0.1)


def test_an_external_study_adds_its_own_error(data):
    """With equal weights and no clusters, the design's sandwich is the usual one."""
    rng = np.random.default_rng(1)
    gold = rng.normal(size=60)
    errors = {"x": mm.Classical("w1", validation="gold", external={"gold": gold, "w1": rng.normal(gold, 0.5)})}
    fits = [mm.fit("y ~ x", data, errors=errors, method="rc", design=design) for design in (None, mm.Survey())]
    assert fits[1].summary()["sd"].to_numpy() == pytest.approx(fits[0].summary()["sd"].to_numpy(), rel=0.015)


def test_people_with_several_rows(data):
    visits = data.assign(id=np.arange(N) % 240)
    visits["weight"] = visits.groupby("id")["weight"].transform("first")
    fits = [mm.fit("y ~ true + (1 | id)", visits, design=mm.Survey(**DESIGN), method=m) for m in ("bayes", "ml")]
    widths = [np.ptp(fit.summary().loc["true", ["q2.5", "q97.5"]]) for fit in fits]
    assert widths[0] == pytest.approx(widths[1], rel=0.05)
    with pytest.raises(mm.ModelError, match="different clusters of the design"):
        mm.fit("y ~ true + (1 | id)", visits, design=mm.Survey("weight"))
    with pytest.raises(mm.ModelError, match="different weights"):
        mm.fit("y ~ true + (1 | stratum)", visits, design=mm.Survey(**DESIGN))


def test_model_file_printout_and_saving(data, tmp_path):
    path = tmp_path / "model.toml"
    path.write_text(
        'formula = "y ~ x + z"\n[errors.x]\nkind = "classical"\nmeasured = ["w1", "w2"]\n'
        '[design]\nweights = "weight"\nstrata = "stratum"\nclusters = "psu"\nsubgroup = "z > -1"\n'
    )
    fit = mm.fit(data=data, **mm.read_model(path))
    for words in ("24 clusters (psu) in 8 strata", "16 degrees of freedom", "outside the subgroup z > -1"):
        assert words in repr(fit)
    fit.save(tmp_path / "fit.nc")
    assert repr(mm.load(tmp_path / "fit.nc")) == repr(fit)
    fit.report(tmp_path / "fit.html")
    assert fit.true_values("x")["mean"].corr(data["true"]) > 0.9
    assert fit.predict({"x": [1.0], "z": [0.0]})["sd"].item() > 0
    assert not hasattr(fit.to_arviz(8), "log_likelihood")
    for refused in (fit.loo, fit.waic, fit.dic, lambda: fit.log_marginal_likelihood):
        with pytest.raises(mm.ModelError, match="survey"):
            refused()


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("weight", -1, "weight 'weight' is negative in 1 row of the data .5"),
        ("weight", np.nan, "weight 'weight' is empty in 1 row .*subgroup"),
        ("psu", np.nan, "'psu' is empty in 1 row"),
        ("stratum", np.nan, "'stratum' is empty in 1 row"),
    ],
)
def test_bad_cells_are_refused(data, column, value, message):
    with pytest.raises(mm.DataError, match=message):
        fit_by(data.assign(**{column: data[column].mask(data.index == 5, value)}))


def test_other_refusals(data):
    for options, message in [
        ({"design": "weight"}, "takes a Survey"),
        ({"design": mm.Survey("wieght")}, "no column 'wieght'"),
        ({"design": mm.Survey(subgroup="z")}, "neither true nor false"),
        ({"design": mm.Survey(strata="psu", clusters="psu")}, "No stratum has two clusters"),
        ({"design": mm.Survey(fpc="weight")}, "varies in a stratum"),
        ({"design": mm.Survey("weight"), "effects": {"stratum": mm.RW1()}}, "structured"),
        ({"design": mm.Survey("weight"), "method": mm.ML("profile")}, "no profile interval"),
    ]:
        with pytest.raises(mm.MismeasureError, match=message):
            mm.fit("y ~ true", data, **options)
    with pytest.raises(mm.ModelError, match="names a column"):
        mm.Survey(weights=data["weight"])


@pytest.mark.parametrize("kind", ["binary", "factor", "known sd"])
def test_a_second_phase_chosen_on_the_reading_does_not_contradict_its_known_error(kind):
    rng, count = np.random.default_rng(0), 12_000
    x = rng.normal(size=count) if kind == "known sd" else rng.integers(2 + (kind == "factor"), size=count)
    if kind == "known sd":
        w, error, slope = rng.normal(x, 0.7), mm.Classical("w", sd=0.7), "x"
        chance = np.where(abs(w) < 0.3, 0.9, 0.02)
    else:
        w = np.where(rng.random(count) < 0.6, x, rng.integers(x.max() + 1, size=count))
        chance, error, slope = np.where(w == 1, 0.6, 0.03), mm.Misclassified("w", sensitivity=0.8, specificity=0.8), "x"
    if kind == "factor":
        labels = np.array(["a", "b", "c"])
        matrix = pd.DataFrame(0.6 * np.eye(3) + 0.4 / 3, labels, labels)
        w, error, slope = labels[w], mm.Misclassified("w", matrix=matrix), "x[T.b]"
    data = pd.DataFrame({"y": rng.normal(x), "w": w, "weight": 1 / chance})[rng.random(count) < chance]
    row = mm.fit("y ~ x", data, errors={"x": error}, design=mm.Survey(weights="weight")).summary().loc[slope]
    assert abs(row["mean"] - 1) < 2.5 * row["sd"] < 0.6
    with pytest.raises(mm.DataError, match=r"whatever the prevalence|whole spread"):
        mm.fit("y ~ x", data, errors={"x": error})


def test_a_second_phase_chosen_on_a_high_reading_is_not_taken_for_another_scale():
    rng = np.random.default_rng(0)
    x = rng.normal(size=8000)
    first, second = rng.normal(x, 1.1, (2, 8000))
    chance = np.where(first > 1, 0.5, 0.03)
    data = pd.DataFrame({"y": rng.normal(x), "w1": first, "w2": second, "weight": 1 / chance})[
        rng.random(8000) < chance
    ]
    options = {"errors": ERRORS, "design": mm.Survey(weights="weight")}
    row = mm.fit("y ~ x", data, **options).summary().loc["x"]
    assert abs(row["mean"] - 1) < 2.5 * row["sd"] < 0.5
    with pytest.raises(mm.DataError, match="on one scale"):
        mm.fit("y ~ x", data.assign(w2=data.w2 + 5), **options)
