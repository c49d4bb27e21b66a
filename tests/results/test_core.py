"""What all results share: the level of their intervals, their guard, and which parameters they report."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.formula.api as smf
from corrections import REPLICATES, cohort
from matplotlib.figure import Figure
from scipy import stats

import mismeasure as mm
from mismeasure.analysis.dispatch import fit_study, labelled
from mismeasure.model.roles import Role
from mismeasure.study.study import compile_study

ENDS = ["q5", "q95"]


def test_another_level_gives_the_classical_interval():
    data = cohort(1)
    wanted = smf.ols("y ~ x + z", data).fit().conf_int(0.1).to_numpy()
    for method in ("bayes", "ml", mm.MI(2)):
        fit = mm.fit("y ~ x + z", data, method=method)
        assert fit.summary(level=0.9)[ENDS][:3].to_numpy() == pytest.approx(wanted, abs=2e-3)
        assert fit.difference("x", level=0.9)[ENDS].iloc[0].tolist() == pytest.approx(wanted[1], abs=2e-3)


def test_every_table_takes_a_level():
    fit = mm.fit("y ~ x + z", cohort(1), errors=REPLICATES)
    tables = fit.true_values("x", level=0.9), fit.predict(level=0.9), fit.curve("x", [2], level=0.9)
    for table in tables:
        width = (table["q95"] - table["q5"]) / table["sd"]
        assert width.to_numpy() == pytest.approx(2 * stats.norm.ppf(0.95), rel=0.03)


@pytest.mark.parametrize("level", [95, 0, 1, "0.9", np.nan])
def test_a_level_is_a_probability(level):
    with pytest.raises(mm.ModelError, match="`level` must lie between"):
        mm.fit("y ~ x", cohort(1, 30)).summary(level)


def test_no_failure_of_linear_algebra_escapes():
    class Singular(mm.GaussianLikelihood):
        def inverse_link(self, eta):
            return np.linalg.inv(np.zeros((2, 2)))

    class Own(mm.Family):
        def likelihood(self, response):
            return Singular(1.0)

    with pytest.raises(mm.ConvergenceError, match="singular to rounding"):
        mm.fit("y ~ x", cohort(1, 30), family=Own()).predict()


@pytest.mark.parametrize("method", ["bayes", "ml", "rc", "eee", mm.MI(2), mm.SIMEX(simulations=2, se="sandwich")])
def test_a_parameter_of_shape_is_never_shown(method):
    study = compile_study("y ~ x + z", cohort(1), errors=REPLICATES)
    hidden = tuple(replace(p, role=Role.SHAPE) if p.name == "x~z" else p for p in study.model.parameters)
    (chosen,) = labelled(method).values()
    fit = fit_study(replace(study, model=replace(study.model, parameters=hidden)), chosen, 0, {})
    shown = [str(fit), *fit.summary().index, *fit.summary(0.5).index]
    if method == "bayes":
        shown += [*fit.draws(4), *fit.check().priors.index, *fit.to_arviz(4, pointwise=False).posterior.data_vars]
        shown += [axes.get_title() for axes in fit.plot("marginals", figure=Figure()).axes]
    else:
        shown += [*fit.covariance()]
    assert "sigma" in shown and not any("x~z" in text for text in shown)
