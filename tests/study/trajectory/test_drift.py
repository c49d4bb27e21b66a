import numpy as np
import pytest
from trials import trial

import mismeasure as mm
from mismeasure.study.study import compile_study

PEOPLE, VISITS = trial(200, 1)
RNG = np.random.default_rng(0)
STEADY = RNG.normal(size=200)[VISITS.id] + RNG.normal(0, 0.5, len(VISITS))


def compiled(visits, **options):
    errors = {"x": mm.Classical("w", readings=visits, **options)}
    return compile_study("Surv(exit, d) ~ x", PEOPLE, family="weibull", errors=errors)


@pytest.mark.parametrize("slopes", [np.full(200, 0.2), RNG.normal(0, 0.25, 200)], ids=["shared", "personal"])
@pytest.mark.parametrize("by", [None, "id"])
def test_replicates_that_drift_lead_to_a_trajectory(slopes, by):
    visits = VISITS.assign(w=STEADY + slopes[VISITS.id] * VISITS.t)
    with pytest.raises(mm.DataError, match=r"drift with 't'.*Trajectory\('w', readings=\.\.\., by='id', time='t'\)"):
        compiled(visits, by=by)
    assert "x" in compiled(visits.drop(columns="t"), by=by).variables


def test_steady_replicates_pass_and_their_other_columns_stay_unread():
    study = compiled(VISITS.assign(w=STEADY, echo=STEADY + 10, note="seen"), by="id")
    assert set(study.long_tables["x"].used) == {"id", "w"}
