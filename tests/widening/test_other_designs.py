"""Widening beside a survey, a field or a limit: on data whose model is right, and on data whose fault is known."""

import numpy as np
import pandas as pd
import pytest

import mismeasure as mm
from mismeasure.study.study import compile_study
from mismeasure.widening.search import widen

REPLICATES = {"x": mm.Classical(["w1", "w2"])}
CLASSES = {"x": mm.Classical("w", sd=0.5, classes=2)}
CURVED = "y ~ x + I(x ** 2)"


def sampled(rng, population, chance):
    return population.assign(weight=1 / chance)[rng.random(len(population)) < chance]


def normal_sample(seed):
    """People with a low first reading are drawn twelve times as often."""
    rng = np.random.default_rng(seed)
    x = rng.normal(8, 1, 6000)
    people = pd.DataFrame({"w1": rng.normal(x, 0.7), "w2": rng.normal(x, 0.7), "y": rng.normal(x)})
    return sampled(rng, people, np.where(people.w1 < 7, 0.6, 0.05))


def lognormal_people(rng, count):
    x = rng.lognormal(0, 0.6, count)
    first, second = x * rng.lognormal(-0.08, 0.4, (2, count))
    return pd.DataFrame({"x_true": x, "w1": first, "w2": second, "y": rng.normal(x)})


def findings(formula, data, **options):
    return " ".join(widen(compile_study(formula, data, errors=REPLICATES, **options))[0].widenings)


@pytest.mark.parametrize("seed", range(3))
def test_a_normal_population_stays_normal_however_it_was_sampled(seed):
    assert not findings(CURVED, normal_sample(seed), design=mm.Survey(weights="weight"))


def test_a_lognormal_population_is_found_however_it_was_sampled():
    rng = np.random.default_rng(0)
    people = lognormal_people(rng, 6000)
    data = sampled(rng, people, np.where(people.w1 > 2, 0.7, 0.05))
    assert "lognormal" in findings(CURVED, data, design=mm.Survey(weights="weight"))


def test_the_clusters_of_a_survey_do_not_pass_for_a_wider_law():
    widened, cluster = 0, np.arange(750) // 25
    for rng in map(np.random.default_rng, range(30)):
        x, z = rng.normal(rng.normal(size=30)[cluster], 0.7), rng.normal(size=30)[cluster]
        data = {"w1": rng.normal(x, 0.7), "w2": rng.normal(x, 0.7), "y": rng.normal(x), "z": z, "psu": cluster}
        widened += bool(findings("y ~ x * z + I(x ** 2)", data, design=mm.Survey(clusters="psu")))
    assert widened <= 3


def test_the_checks_judge_the_population_and_not_the_sample():
    data = normal_sample(0)
    assert mm.fit("y ~ x", data, errors=REPLICATES, design=mm.Survey(weights="weight")).check().ok
    shifted = data.assign(w2=data.w2 + 0.25)
    fit = mm.fit("y ~ x", shifted, errors=REPLICATES, design=mm.Survey(weights="weight"), adapt=False)
    assert "below w2" in " ".join(str(fit.check()).split())


def test_overdispersion_is_not_taken_for_the_scatter_of_a_field():
    rng = np.random.default_rng(1)
    monitors, homes = (pd.DataFrame(rng.random((count, 2)), columns=["east", "north"]) for count in (40, 30))
    homes = homes.sample(200, replace=True, random_state=1, ignore_index=True)
    at_monitors, at_homes = (4 * np.sin(5 * one.east) * np.cos(4 * one.north) for one in (monitors, homes))
    monitors["w"], homes["y"] = rng.normal(at_monitors, 0.7), rng.poisson(rng.gamma(2, np.exp(1 + 0.1 * at_homes) / 2))
    error = mm.Classical("w", sd=0.7, external=monitors, field=mm.Matern(["east", "north"]))
    found = mm.fit("y ~ x", homes, family="poisson", errors={"x": error}, int_strategy="ccd").summary()
    assert "size" in found.index
    assert abs(found.loc["x", "mean"] - 0.1) < 2.5 * found.loc["x", "sd"] < 0.15


def test_a_trial_of_classes_may_step_where_no_point_is_possible():
    rng = np.random.default_rng(0)
    study = compile_study("y ~ x", {"w": rng.normal(size=50), "y": rng.normal(size=50)}, errors=CLASSES)
    (derived,) = study.model.derived
    assert derived.values(np.empty((len(derived.inputs), 0))).shape == (len(derived.names), 0)


def test_reliability_stays_on_the_scale_of_the_data():
    data = lognormal_people(np.random.default_rng(0), 1500)
    curved, straight = (mm.fit(formula, data, errors=REPLICATES) for formula in (CURVED, "y ~ x"))
    assert "lognormal" in " ".join(curved.study.widenings)
    row = curved.reliability("x").loc["reliability"]
    assert abs(row["mean"] - np.corrcoef(data.x_true, data.w1)[0, 1] ** 2) < 2 * row["sd"]
    assert abs(row["mean"] - straight.reliability("x").loc["reliability", "mean"]) < 0.01


@pytest.mark.parametrize("recall", [0.0, 0.6])
def test_a_second_phase_chosen_on_outcome_and_reading_shows_only_a_real_differential_error(recall):
    rng = np.random.default_rng(0)
    x = rng.normal(size=10_000)
    y = rng.binomial(1, 1 / (1 + np.exp(2 - x)))
    people = pd.DataFrame(
        {"y": y, "w": rng.normal(x + recall * y, 0.7), "gold": np.where(rng.random(10_000) < 0.5, x, np.nan)}
    )
    data = sampled(rng, people, np.where((y == 1) == (people.w < 0.5), 0.3, 0.05))
    options = {"errors": {"x": mm.Classical("w", validation="gold")}, "design": mm.Survey(weights="weight")}
    study = widen(compile_study("y ~ x", data, family="binomial", **options))[0]
    assert ("depends on y" in " ".join(study.widenings)) == bool(recall)


def test_a_second_phase_chosen_on_outcome_and_test_fails_no_check():
    rng = np.random.default_rng(0)
    x = rng.binomial(1, 0.35, 8000)
    y, test = rng.binomial(1, 0.1 + 0.15 * x), np.where(rng.random(8000) < 0.85, x, 1 - x)
    people = pd.DataFrame({"y": y, "test": test, "gold": np.where(rng.random(8000) < 0.5, x, np.nan)})
    data = sampled(rng, people, np.array([[0.03, 0.1], [0.9, 0.6]])[y, test])
    errors = {"x": mm.Misclassified("test", validation="gold")}
    assert mm.fit("y ~ x", data, family="binomial", errors=errors, design=mm.Survey(weights="weight")).check().ok


def test_an_imputer_gives_the_density_of_a_true_value_and_keeps_its_priors_to_itself():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    data = {"w1": rng.normal(x, 0.6), "w2": rng.normal(x, 0.6), "y": rng.gamma(3, np.exp(3 * np.maximum(x, 0)) / 3)}
    fit = mm.fit("y ~ x", data, family="gamma", errors=REPLICATES)
    assert fit.imputer
    row = int(x.argmin())
    density, expected = fit.marginal("x", at=row), fit.true_values("x").loc[row]
    assert abs(np.average(density["value"], weights=density["density"]) - expected["mean"]) < 0.05 * expected["sd"]
    assert list(fit.check().priors.index) == list(fit.summary().index)


@pytest.mark.parametrize("is_lognormal", [False, True])
def test_values_that_are_missing_by_the_outcome_keep_the_law_of_everyone(is_lognormal):
    rng = np.random.default_rng(0)
    x = rng.lognormal(1, 0.4, 2000) if is_lognormal else rng.normal(5, 1.1, 2000)
    y = rng.normal(x - x.mean(), 0.5)
    fit = mm.fit("y ~ x", {"y": y, "x": np.where(rng.logistic(size=2000) < 4 * y, x, np.nan)}, missing="model")
    row = fit.summary().loc["x"]
    assert ("lognormal" in " ".join(fit.study.widenings)) == is_lognormal
    assert abs(row["mean"] - 1) < 2.5 * row["sd"] < 0.08
    assert fit.check().ok


def test_a_bend_beside_a_wrong_hazard_is_imputed_with_a_free_baseline():
    rng, times = np.random.default_rng(0), np.linspace(0, 8, 2000)
    x = rng.normal(size=1500)
    t = np.interp(rng.exponential(np.exp(-1.2 * np.maximum(x, 0))), 0.3 * times**0.5 + 0.02 * times**3, times)
    data = {"t": np.minimum(t, 5), "d": t < 5, "w1": rng.normal(x, 0.8), "w2": rng.normal(x, 0.8)}
    fit = mm.fit("Surv(t, d) ~ x", data, family="weibull", errors={"x": mm.Classical(["w1", "w2"])})
    hazard, bend = fit.imputer.study.widenings[-2:]
    assert "free baseline" in hazard and "bends" in bend
    found, ideal = fit.summary().loc["x"], mm.fit("Surv(t, d) ~ x", data | {"x": x}, family="weibull").summary()
    assert abs(found["mean"] - ideal.loc["x", "mean"]) < 2 * found["sd"]
