import numpy as np
import pandas as pd
import pytest
from cohorts import read, substudies
from matplotlib.figure import Figure
from scipy import stats

import mismeasure as mm


def test_the_table_of_before_and_after(calibration):
    rng = np.random.default_rng(0)
    cohort = read(rng, rng.normal(120, 24, 300), "oldest")
    table, after = calibration.table(cohort), calibration.apply(cohort)["mean"]
    assert list(table["n"]) == [200, 200, 300, 300, 300]
    row, correlation = table.loc[("(new)", "oldest")], stats.pearsonr(cohort["value"], after)
    for stage, values in (("before", cohort["value"]), ("after", after)):
        want = [*values.quantile([0.5, 0.25, 0.75]), 100 * stats.variation(values, ddof=1)]
        np.testing.assert_allclose(row[[f"{name}_{stage}" for name in ("median", "q25", "q75", "cv")]], want)
    np.testing.assert_allclose(
        row.filter(like="correlation"), [correlation.statistic, *correlation.confidence_interval()]
    )


def test_calibration_removes_the_mean_difference(calibration):
    table = calibration.agreement().xs("oldest", level="method").droplevel(["study", "against"])
    wide = substudies(np.random.default_rng(1))["reread"].pivot(index="subject", columns="method", values="value")
    assert table.loc["before", "difference"] == pytest.approx((wide["oldest"] - wide["old"]).mean())
    assert abs(table.loc["after", "difference"]) < 0.05 * table.loc["before", "difference"]


def test_standardised_residuals_are_standard(calibration):
    figures = calibration.residuals().groupby(["study", "method"])["standardised"].agg(["mean", "std"])
    np.testing.assert_allclose(figures, [[0, 1]] * 4, atol=0.12)


@pytest.mark.parametrize("kind", ["identity", "bland-altman", "residuals"])
def test_plots_show_every_subject(calibration, kind):
    figure = calibration.plot(kind, Figure())
    counts = sorted(len(axes.lines[0].get_xdata()) for axes in figure.axes)
    assert counts == ([200, 200, 300, 300] if kind == "residuals" else [100, 100, 300, 300])


def test_a_saved_calibration_gives_the_same_answers(calibration, tmp_path):
    calibration.save(tmp_path / "saved.nc")
    loaded, new = mm.load(tmp_path / "saved.nc"), substudies(np.random.default_rng(3), 5, 40)["reread"]
    assert repr(loaded) == repr(calibration)
    for kind in ("inverse", "posterior"):
        pd.testing.assert_frame_equal(loaded.apply(new, kind), calibration.apply(new, kind))
