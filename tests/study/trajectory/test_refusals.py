import numpy as np
import pandas as pd
import pytest
from trials import trial

import mismeasure as mm

PEOPLE, VISITS = trial(60, 6, rival=lambda t, x, v, z: -2.5 + 0 * z)
LATE = pd.DataFrame({"id": [7], "t": [PEOPLE.exit[7] + 0.1], "w": [0.0]})


def fit(formula="Surv(exit, d) ~ x + z", people=PEOPLE, family="cox", others=None, **options):
    marker = mm.Trajectory("w", **{"readings": VISITS, "by": "id", "time": "t", **options})
    return mm.fit(formula, people, family=family, errors={"x": marker, **(others or {})})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"readings": pd.concat([VISITS, LATE])}, r"A visit comes after the event or the end of follow-up \(id 7\)"),
        ({"readings": pd.concat([VISITS, LATE.assign(id=999)])}, "'id' is empty or is not found in the data"),
        ({"readings": VISITS.assign(t=12 * VISITS.t)}, "clocks disagree"),
        ({"people": PEOPLE.assign(exit=365 * PEOPLE.exit)}, "clocks disagree"),
        ({"people": PEOPLE.assign(exit=7 * PEOPLE.exit)}, "clocks disagree"),
        ({"formula": "Surv(50 + z, 50 + z + exit, d) ~ x"}, "clocks disagree"),
        ({"people": pd.concat([PEOPLE, PEOPLE[:1]])}, "'id' is repeated"),
        ({"readings": VISITS.assign(t=VISITS.t.mask(VISITS.index == 3))}, "'t' is empty beside a reading"),
        ({"readings": VISITS.assign(w=VISITS.w.mask(VISITS.index < 6, -999))}, "-999"),
        ({"readings": VISITS.assign(z=np.arange(len(VISITS)) % 2)}, "'z' changes within a person"),
        ({"readings": VISITS[VISITS.t < 1.4].groupby("id").head(2)}, "'x~error_sd' cannot be estimated"),
        ({"readings": VISITS.assign(w=np.nan)}, "no reading"),
        ({"readings": None}, "needs `readings`"),
        ({"transform": "log"}, "zero or negative"),
        ({"readings": VISITS.assign(w=np.exp(VISITS.w)), "transform": "log"}, r"write log\(x\)"),
        ({"formula": "Surv(exit, d) ~ x + I(x ** 2)"}, "not linear in the path"),
        ({"formula": "Surv(exit, d) ~ slope(log(x))"}, r"Write slope\(x\)"),
        ({"formula": "Surv(exit, d) ~ slope(x)", "given": "t + (1 | id)"}, "the same for everyone"),
        ({"formula": "Surv(exit, d) ~ x + slope(z)"}, "needs a Trajectory"),
        ({"formula": "Surv(exit, d) ~ z"}, "not in the formula"),
        ({"formula": "Surv(exit, d) ~ x + (1 | g)"}, "no random or structured effect"),
        ({"family": mm.Weibull(frailty=True)}, "nor a frailty"),
        ({"family": mm.Cox(ties="efron")}, "leave out `ties`"),
        ({"formula": "d ~ x", "family": "binomial"}, "needs a survival outcome"),
        ({"others": {"z": mm.Missing()}}, "other kinds of error model"),
        ({"given": "t"}, "needs random terms by 'id'"),
        ({"given": "t + (1 + z | id)"}, "cannot have a random coefficient"),
        ({"given": "I(t * z) + (1 | id)"}, "mixes 't' with another variable"),
        ({"given": "t + d + (1 | id)"}, "cannot be given 'd'"),
        ({"formula": "Surv(exit, d) ~ x + competing(cause > 0)"}, "comes with another event"),
        ({"formula": "Surv(exit, d) ~ x + competing(cause == 3)"}, "never happens"),
        ({"formula": "Surv(exit, d) ~ x + competing(cause)"}, "is not 0 or 1"),
    ],
)
def test_is_refused_by_name(options, message):
    with pytest.raises(mm.MismeasureError, match=message):
        fit(**options)


def test_competing_causes_take_no_frailty():
    with pytest.raises(mm.ModelError, match="nor a frailty"):
        mm.fit("Surv(exit, cause == 1) ~ z + competing(cause == 2)", PEOPLE, family=mm.Weibull(frailty=True))


def test_the_laplace_strategy_is_refused():
    errors = {"x": mm.Trajectory("w", readings=VISITS, by="id", time="t")}
    with pytest.raises(mm.ModelError, match="need quadrature"):
        mm.fit("Surv(exit, d) ~ x", PEOPLE, family="cox", errors=errors, strategy="laplace")


def test_a_path_may_be_given_the_entry_on_a_clock_of_age():
    people, visits = trial(200, 6)
    people["age"] = np.random.default_rng(0).uniform(60, 70, 200)
    visits["t"] += people.age[visits.id].to_numpy()
    summary = fit("Surv(age, age + exit, d) ~ x", people, readings=visits, given="t + age + (1 + t | id)").summary()
    assert summary.loc["x", "q2.5"] < 0.8 < summary.loc["x", "q97.5"]
    assert "x~sd(id)[at means]" in summary.index
