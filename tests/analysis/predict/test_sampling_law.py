"""Prediction by the classical methods."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from corrections import REPLICATES, cohort

import mismeasure as mm


def test_the_naive_fit_predicts_as_statsmodels_does_from_the_readings():
    data = cohort(1, 500, "binomial").drop(columns="x")
    data.loc[3, ["w1", "w2"]] = np.nan
    fit = mm.fit("y ~ x + z", data, family="binomial", errors=REPLICATES, method=mm.Naive(use="first"))
    wanted = smf.logit("y ~ w1 + z", data).fit(disp=0).get_prediction(data[:3]).summary_frame()
    for table in (fit.predict(), fit.predict(data[:4])):
        assert table[["q50", "q2.5", "q97.5"]][:3].to_numpy() == pytest.approx(wanted.drop(columns="se"), abs=0.002)
        assert table.loc[3].isna().all()


@pytest.mark.parametrize("method", ["rc", "ml", "eee", "mi"])
def test_a_corrected_fit_predicts_as_the_posterior_does(method):
    data = cohort(2, 600).drop(columns="x")
    fit, wanted = (mm.fit("y ~ x + z", data, errors=REPLICATES, method=one) for one in (method, "bayes"))
    for new in (data[:5], {"x": [2.0], "z": [0.0]}):
        assert fit.predict(new).to_numpy() == pytest.approx(wanted.predict(new).to_numpy(), abs=0.05)


def test_the_naive_fit_predicts_with_its_own_random_effects():
    data = cohort(3, 300).assign(g=lambda d: d.index % 15, y=lambda d: d.y + np.sin(d.index % 15)).drop(columns="x")
    naive = mm.fit("y ~ x + (1 | g)", data, errors={"x": mm.Classical("w1", sd=0.6)}, method="naive")
    wanted = smf.mixedlm("y ~ w1", data, groups="g").fit(reml=False).fittedvalues
    assert naive.predict(data)["mean"].to_numpy() == pytest.approx(wanted, abs=0.03)


def test_what_has_no_meaning_is_refused():
    data = cohort(1, 200, "binomial").assign(g=lambda d: (d.index % 5 == 0) & (d.y == 0))
    with pytest.raises(mm.ModelError, match="count twice"):
        mm.fit("z ~ x", data, errors=REPLICATES, method="rc").predict(scale="outcome")
    with pytest.raises(mm.ModelError, match="is unbounded"):
        mm.fit("y ~ x + g", data, family="binomial", method="ml").predict()
