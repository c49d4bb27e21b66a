"""The two-stage methods refuse a sample that was chosen on the outcome, and no other."""

import numpy as np
import pytest
from corrections import REPLICATES, cohort
from scipy.special import expit

import mismeasure as mm
from mismeasure.estimators.two_stage.selection import chosen_on_outcome
from mismeasure.study.study import compile_study

DESIGNS = {
    "an exact value": ("v", {"x": mm.Classical("w1", validation="v")}),
    "a second reading": ("w2", REPLICATES),
    "a measurement": ("x", {"x": mm.Missing()}),
}


def thinned(data, column, chance, seed=0):
    kept = np.random.default_rng(seed).random(len(data)) < chance
    return data.assign(**{column: data["x" if column == "v" else column].where(kept)})


@pytest.mark.parametrize("what", DESIGNS)
def test_cases_that_were_measured_more_often_are_refused_and_the_remedies_are_right(what):
    (column, errors), whole = DESIGNS[what], cohort(1, 2000, "binomial")
    data, options = thinned(whole, column, np.where(whole.y, 0.9, 0.15)), {"family": "binomial", "errors": errors}
    for method in ("rc", "eee", "simex")[: 3 - (column == "x")]:
        with pytest.raises(mm.ModelError, match=f"which rows have {what} of 'x' depends on the outcome.*'ml', 'mi'"):
            mm.fit("y ~ x + z", data, method=method, **options)
    for method in ("ml", mm.MI(10), "bayes"):
        table = mm.fit("y ~ x + z", data, method=method, **options).summary()[:3]
        assert (abs(table["mean"] - [0.3, 1, -0.5]) < 3 * table["sd"]).all()


@pytest.mark.parametrize(
    ("family", "chance"),
    [
        ("gaussian", lambda d: np.where(abs(d.y - d.y.median()) > 1.5, 0.9, 0.1)),
        ("poisson", lambda d: np.where(d.y == 0, 0.15, 0.5)),
        ("cox", lambda d: np.where(d.d, 1, 0.2)),
    ],
)
def test_extremes_and_events_count_as_the_outcome(family, chance):
    data, formula = cohort(2, 800, family), "Surv(y, d) ~ x + z" if family == "cox" else "y ~ x + z"
    with pytest.raises(mm.ModelError, match="depends on the outcome"):
        mm.fit(formula, thinned(data, "w2", chance(data)), family=family, errors=REPLICATES, method="rc")


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "weibull"])
@pytest.mark.parametrize("chance", [lambda d: 0.05, lambda d: 1.0 * (d.w1 > 0.7), lambda d: expit(3 * d.z - 1)])
def test_chance_a_reading_or_a_covariate_may_choose(family, chance):
    formula = "Surv(y, d) ~ x + z" if family == "weibull" else "y ~ x + z"
    for seed, rows in enumerate([100, 300, 1000, 10_000]):
        data = cohort(seed, rows, family)
        study = compile_study(formula, thinned(data, "w2", chance(data), 9), False, family=family, errors=REPLICATES)
        assert chosen_on_outcome(study, np.arange(rows), study.variables) is None
