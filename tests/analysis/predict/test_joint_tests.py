"""Joint tests against the Wald tests of statsmodels."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from corrections import cohort

import mismeasure as mm


@pytest.fixture(scope="module")
def data():
    return cohort(1, 800, "poisson").assign(g=lambda d: np.array(list("abc"))[d.index % 3], x=lambda d: 100 + 10 * d.x)


def wald(result, *parts):
    names = [name for name in result.params.index if any(part in name for part in parts)]
    return result.wald_test(np.eye(len(result.params))[result.params.index.isin(names)], scalar=True).statistic, len(
        names
    )


@pytest.mark.parametrize(("method", "tolerance"), [("ml", 0.01), ("bayes", 0.08)])
def test_a_splines_parts_are_those_of_the_polynomial_that_it_spans(data, method, tolerance):
    fit = mm.fit("y ~ bs(x, df=3) * g + z", data, family="poisson", method=method)
    powers = {f"x{k}": ((data.x - 100) / 10) ** k for k in (1, 2, 3)}
    theirs = smf.poisson("y ~ (x1 + x2 + x3) * g + z", data.assign(**powers)).fit(disp=0)
    wanted = [wald(theirs, "x"), wald(theirs, "x2", "x3"), wald(theirs, ":")]
    table = fit.test("x")
    assert list(table.index) == ["x", "x: non-linear part", "x: interactions"]
    assert table[["chi2", "df"]].to_numpy() == pytest.approx(np.array(wanted), rel=tolerance, abs=10 * tolerance)
    assert fit.test("x:g").to_numpy() == pytest.approx(table[2:].to_numpy())
    assert fit.test(["z", "g"])["chi2"].iloc[0] == pytest.approx(wald(theirs, "z", "g[")[0], rel=tolerance)


def test_a_line_has_no_bend_and_an_unknown_term_is_named(data):
    fit = mm.fit("y ~ scale(x) * z", data, family="poisson", method="ml")
    assert list(fit.test().index) == ["x", "x: interactions", "z", "z: interactions"]
    with pytest.raises(mm.ModelError, match="no term 'zz'"):
        fit.test(["zz"])
