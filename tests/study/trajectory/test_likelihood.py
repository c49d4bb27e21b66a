"""The likelihood of a joint model against brute force, and its gradient against differences."""

import numpy as np
import pandas as pd
import pytest
from dense_joint import VALUES, Person, weibull
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp
from trials import current_value, trial

import mismeasure as mm
from mismeasure.inference import LogPosterior, Resolution, starting_point
from mismeasure.study.study import compile_study

PEOPLE, VISITS = trial(40, 3, rival=lambda t, x, v, z: -2.5 - 0.4 * x[0], late=True)
VISITS = VISITS[VISITS.id >= 3]
LINE = "t + z + (1 + t | id)"
WEIBULL = {"shape": 1.3, "Intercept": -3.0}


def marker(column="w", given=LINE, readings=VISITS, **options):
    return mm.Trajectory(column, readings=readings, by="id", time="t", given=given, **options)


def brute_force(outcome, people=PEOPLE, **options):
    everyone = (Person(row, VISITS, **options) for row in people.itertuples())
    return sum(logsumexp(person.log_weights + outcome(person)) for person in everyone)


def at(values, formula, error, family="weibull", people=PEOPLE):
    fit = mm.fit(formula, people, family=family, errors={"x": error}, priors=VALUES | values)
    return pytest.approx(fit.log_marginal_likelihood, abs=0.02)


def test_current_value_with_an_interaction_and_people_without_readings():
    hazard = weibull(0.7, -2.0, lambda p, t: (0.8 + 0.3 * p.row.z) * p.path(t) - 0.4 * p.row.z)
    values = {"shape": 0.7, "Intercept": -2.0, "x": 0.8, "x:z": 0.3, "z": -0.4}
    want = brute_force(lambda p: p.outcome(hazard, p.row.d), PEOPLE.assign(entry=0.0))
    assert want == at(values, "Surv(exit, d) ~ x * z", marker())


def test_slope_and_area_of_a_curved_path_with_delayed_entry():
    hazard = weibull(1.3, -3.0, lambda p, t: 0.5 * p.path(t) + 1.5 * p.slope(t) + 0.05 * p.area(t))
    values = WEIBULL | {"x": 0.5, "slope(x)": 1.5, "area(x)": 0.05, "x~I(t ** 2)": -0.02}
    formula, error = "Surv(entry, exit, d) ~ x + slope(x) + area(x)", marker(given=f"I(t ** 2) + {LINE}")
    assert brute_force(lambda p: p.outcome(hazard, p.row.d), bend=-0.02) == at(values, formula, error)


def test_the_slope_alone():
    hazard = weibull(1.3, -3.0, lambda p, t: 3 * p.slope(t))
    want = brute_force(lambda p: p.outcome(hazard, p.row.d))
    assert want == at(WEIBULL | {"slope(x)": 3.0}, "Surv(entry, exit, d) ~ slope(x)", marker())


def test_readings_below_a_limit_on_the_log_scale():
    hazard = weibull(1.3, -3.0, lambda p, t: 0.8 * p.path(t))
    error = marker(readings=VISITS.assign(w=np.exp(VISITS.w)), transform="log", limit=np.exp(-0.8))
    assert (VISITS.w < -0.8).groupby(VISITS.id).sum().max() >= 3
    want = brute_force(lambda p: p.outcome(hazard, p.row.d), limit=-0.8)
    assert want == at(WEIBULL | {"log(x)": 0.8}, "Surv(entry, exit, d) ~ log(x)", error)


def test_a_second_marker_that_says_nothing_multiplies_the_likelihood():
    """With a limit, two markers have too many directions for a product rule. The finest Sobol rule must be right."""
    hazard = weibull(1.3, -3.0, lambda p, t: 0.8 * p.path(t))
    want = brute_force(lambda p: p.outcome(hazard, p.row.d), limit=-0.8)
    want += sum(logsumexp(Person(row, VISITS.assign(w=VISITS.u)).log_weights) for row in PEOPLE.itertuples())
    values = WEIBULL | VALUES | {"v" + name[1:]: value for name, value in VALUES.items()} | {"x": 0.8, "v": 0.0}
    apart = ["cor(x~t,v~Intercept|id)", "pcor(x~Intercept,v~Intercept|id)", "pcor(x~t,v~t|id)"]
    values |= dict.fromkeys([*apart, "pcor(x~Intercept,v~t|id)"], 0.0)
    errors = {"x": marker(limit=-0.8), "v": marker("u")}
    study = compile_study("Surv(entry, exit, d) ~ x + v", PEOPLE, family="weibull", errors=errors, priors=values)
    target = LogPosterior(study.model)
    target.resolution = Resolution(predictor=2, sobol=10)
    assert target.evaluate(np.empty((1, 0)), gradient=False)[0] == pytest.approx(want, abs=0.02)


def test_competing_causes():
    first, second = weibull(1.3, -3.0, lambda p, t: 0.8 * p.path(t)), weibull(0.9, -2.5, lambda p, t: -0.4 * p.path(t))
    values = WEIBULL | {"x": 0.8, "cause=2~x": -0.4, "cause=2~shape": 0.9, "cause=2~Intercept": -2.5}
    want = brute_force(lambda p: p.outcome(first, p.row.cause == 1) + p.outcome(second, p.row.cause == 2))
    assert want == at(values, "Surv(entry, exit, cause == 1) ~ x + competing(cause == 2)", marker())


def test_known_paths_in_small_strata_give_the_partial_likelihood():
    people = trial(90, 5)[0].assign(s=np.arange(90) % 6, rise=np.random.default_rng(0).normal(0.3, 0.2, 90))
    people["level"] = np.random.default_rng(1).normal(people.d)
    visits = people.merge(pd.Series([0, 0.5], name="share"), how="cross").eval("t = share * exit")
    errors = {"x": marker(given="t + (1 + t | id)", readings=visits.eval("w = level + rise * t"), sd=1e-4)}
    fit = mm.fit("Surv(exit, d) ~ x + strata(s)", people, family="cox", errors=errors, pieces=50, method="rc")
    risk = people.merge(people[people.d == 1][["s", "exit"]], on="s", suffixes=("", "_of")).query("exit >= exit_of")
    x, fails = risk.level + risk.rise * risk.exit_of, risk.exit == risk.exit_of

    def minus_partial(slope):
        return np.log(np.exp(slope * x).groupby(risk.exit_of).sum()).sum() - slope * x[fails & (risk.d == 1)].sum()

    assert fit.summary().loc["x", "mean"] == pytest.approx(minimize_scalar(minus_partial).x, abs=2e-3)


def study_of(formula, errors, family="cox"):
    people, visits = trial(80, 4, current_value, lambda t, x, v, z: -2.5 - 0.4 * x[0], late=True)
    errors = {name: marker(readings=visits[visits.id > 2], **options) for name, options in errors.items()}
    return compile_study(formula, people, family=family, errors=errors)


@pytest.mark.parametrize(
    ("formula", "errors", "family"),
    [
        ("Surv(entry, exit, d) ~ x * z + strata(g)", {"x": {}}, "cox"),
        ("Surv(exit, d) ~ x + v + slope(v)", {"x": {}, "v": {"column": "u"}}, "weibull"),
        ("Surv(exit, d) ~ x + area(x)", {"x": {"given": "ns(t, df=3) * z + (1 + ns(t, df=2) | id)"}}, "cox"),
        ("Surv(exit, d) ~ x + competing(cause == 2)", {"x": {"given": "t + (1 + t || id)"}}, "cox"),
        ("Surv(exit, d) ~ x", {"x": {"given": "t + (1 | id)", "limit": -1.5}}, "weibull"),
        ("Surv(exit, d) ~ x + v", {"x": {"limit": -1.5, "above": 2.5}, "v": {"column": "u"}}, "cox"),
    ],
)
def test_the_gradient_is_that_of_the_values(formula, errors, family):
    target = LogPosterior(study_of(formula, errors, family).model)
    target.resolution = Resolution(predictor=4, row=5, sobol=9)
    centre, basis = starting_point(target)
    rng = np.random.default_rng(0)
    point, steps = centre + basis @ rng.normal(size=len(centre)), 0.01 * rng.normal(size=(3, len(centre))) @ basis.T
    point[target.coordinates.names.index("x")] = 0.5
    log, slopes = target.evaluate(np.vstack([point, point + steps, point - steps]))
    assert (log[1:4] - log[4:]) / 2 == pytest.approx(steps @ slopes[0], rel=0.01, abs=2e-4)


def test_the_clock_and_the_order_of_rows_do_not_matter():
    people, visits = trial(150, 5)
    formula, given = "Surv(exit, d) ~ x + z", "ns(t, df=2) + (1 + t | id)"
    years = mm.fit(formula, people, family="cox", errors={"x": marker(given=given, readings=visits)})
    people = people.assign(exit=365 * people.exit, id="p" + people.id.astype(str)).sample(frac=1, random_state=0)
    visits = visits.assign(t=365 * visits.t, w=100 + 10 * visits.w, id="p" + visits.id.astype(str))[::-1]
    days = mm.fit(formula, people, family="cox", errors={"x": marker(given=given, readings=visits)})
    assert 10 * days.summary().loc["x"].to_numpy() == pytest.approx(years.summary().loc["x"].to_numpy(), abs=0.005)
    first, second = years.random_effects("x~id"), days.random_effects("x~id")
    assert second.loc["p7", "mean"] / 10 == pytest.approx(first.loc[7, "mean"], abs=0.005)
