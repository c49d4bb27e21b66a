"""Dynamic prediction and cumulative incidence at known parameters, against brute force."""

import numpy as np
import pandas as pd
import pytest
from dense_joint import VALUES, Person, weibull
from scipy.special import softmax
from trials import trial

import mismeasure as mm

PEOPLE, VISITS = trial(40, 3, rival=lambda t, x, v, z: -2.5 - 0.4 * x[0], late=True)
FORMULA = "Surv(entry, exit, cause == 1) ~ x + competing(cause == 2)"
KNOWN = {"shape": 1.3, "Intercept": -3.0, "x": 0.8, "cause=2~x": -0.4, "cause=2~shape": 0.9, "cause=2~Intercept": -2.5}
HAZARDS = weibull(1.3, -3.0, lambda p, t: 0.8 * p.path(t)), weibull(0.9, -2.5, lambda p, t: -0.4 * p.path(t))
NEW = pd.DataFrame({"id": [100, 101], "z": [1, 0], "entry": [0.5, 0.0]})
READ = pd.DataFrame({"id": 100, "t": [0.5, 1.5, 2.0], "w": [1.0, 1.8, 1.6]})


@pytest.fixture(scope="module")
def fit():
    marker = mm.Trajectory("w", readings=VISITS, by="id", time="t", given="t + z + (1 + t | id)")
    return mm.fit(FORMULA, PEOPLE, family="weibull", errors={"x": marker}, priors=VALUES | KNOWN)


def surviving(person, start, end):
    return np.exp(-sum(person.spent(hazard, start, end) for hazard in HAZARDS))


@pytest.mark.parametrize("row", [0, 1])
def test_a_new_person_given_their_readings_and_their_survival(fit, row):
    person, options = Person(NEW.iloc[row], READ), {"readings": READ, "since": 4.0, "draws": 4096}
    weights = softmax(person.log_weights + np.log(surviving(person, person.row.entry, 4.0) + 1e-300))
    survival = fit.survival(NEW, [3, 7], **options).loc[row, "mean"]
    assert survival.tolist() == pytest.approx([1, weights @ surviving(person, 4.0, 7.0)], abs=0.004)
    nodes, widths = np.polynomial.legendre.leggauss(12)
    density = [np.exp(HAZARDS[1](person, np.array([t]))[:, 0]) * surviving(person, 4.0, t) for t in 5.5 + 1.5 * nodes]
    rival = fit.incidence(NEW, [7], cause="cause=2", **options).loc[row, "mean"].item()
    assert rival == pytest.approx(1.5 * widths @ density @ weights, abs=0.003)
    assert fit.incidence(NEW, [7], **options).loc[row, "mean"].item() + rival == pytest.approx(1 - survival[7])
    path, got = person.path(np.array([6.0]))[:, 0], fit.trajectory("x", NEW, [6], **options).loc[row].iloc[0]
    sd = np.sqrt(weights @ path**2 - (weights @ path) ** 2)
    assert [got["mean"], got["sd"]] == pytest.approx([weights @ path, sd], abs=0.02 * sd)


def test_survival_starts_from_the_last_reading(fit):
    pd.testing.assert_frame_equal(
        fit.survival(NEW[:1], [5], readings={"x": READ}), fit.survival(NEW[:1], [5], readings=READ, since=2)
    )
    assert fit.survival(NEW, [5], readings={}).loc[1].equals(fit.survival(NEW[1:], [5], readings={}).loc[1])


def test_the_fitted_people_are_given_their_outcomes(fit):
    row = PEOPLE[PEOPLE.cause == 1].iloc[0]
    person = Person(row, VISITS)
    weights = softmax(person.log_weights + person.outcome(HAZARDS[0], 1) + person.outcome(HAZARDS[1], 0))
    assert fit.random_effects("x~t|id").loc[row.id, "mean"] == pytest.approx(weights @ person.b[:, 1], abs=1e-3)
    got = fit.trajectory("x", times=[2]).loc[(row.name, 2), "mean"]
    assert got == pytest.approx(weights @ person.path(np.array([2.0]))[:, 0], abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "visits so far"),
        ({"readings": READ, "since": 1.0}, "comes before a reading"),
        ({"readings": READ.assign(t=365 * READ.t)}, "beyond the fit's longest follow-up"),
        ({"readings": READ.assign(id=5)}, "not found in the data"),
        ({"readings": {"w": READ}}, "Unknown marker"),
    ],
)
def test_bad_histories_are_refused(fit, options, message):
    with pytest.raises(mm.MismeasureError, match=message):
        fit.survival(NEW, [5], **options)


def test_competing_causes_share_an_ordinary_true_value():
    law = {"x~Intercept": 0.0, "x~sigma": 1.0, "x~error_sd": 0.5}
    data, errors = PEOPLE.assign(w=VISITS.groupby("id").w.first()), {"x": mm.Classical("w")}
    fit = mm.fit(FORMULA, data, family="weibull", errors=errors, priors=law | KNOWN)
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    x, weights = 0.8 * data.w.to_numpy() + np.sqrt(0.2) * nodes[:, None], weights / weights.sum()

    def hazards(t):
        return 1.3 * t**0.3 * np.exp(-3 + 0.8 * x), 0.9 * t**-0.1 * np.exp(-2.5 - 0.4 * x)

    def spent(t):
        return t**1.3 * np.exp(-3 + 0.8 * x) + t**0.9 * np.exp(-2.5 - 0.4 * x)

    events = np.choose(data.cause.to_numpy(), [1, *hazards(data.exit.to_numpy())])
    outcomes = weights @ (events * np.exp(spent(data.entry.to_numpy()) - spent(data.exit.to_numpy())))
    readings = -0.5 * (data.w**2 / 1.25 + np.log(2 * np.pi * 1.25))
    assert fit.log_marginal_likelihood == pytest.approx((np.log(outcomes) + readings).sum(), abs=0.02)
    times = (np.arange(400) + 0.5) / 80
    want = weights @ sum(hazards(t)[0] * np.exp(-spent(t)) for t in times) / 80
    assert fit.incidence(data[["w"]], [5])["mean"].to_numpy() == pytest.approx(want, abs=0.003)
    assert fit.survival(times=[5])["mean"].to_numpy() == pytest.approx(weights @ np.exp(-spent(5.0)), abs=0.003)
