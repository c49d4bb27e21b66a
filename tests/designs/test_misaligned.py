"""A covariate that is read at monitors, for an outcome at homes."""

import numpy as np
import pandas as pd
import processes
import pytest
from matplotlib.figure import Figure
from scipy import stats

import mismeasure as mm

PLACE = ["east", "north"]
KNOWN = {"Intercept": 0.5, "pm": 0.6, "sigma": 0.7, "pm~Intercept": 1.0, "pm~sd(field)": 1.5, "pm~range(field)": 0.4}


@pytest.fixture(scope="module")
def tables():
    rng = np.random.default_rng(0)
    places = pd.DataFrame(rng.random((80, 2)), columns=PLACE).assign(height=rng.normal(size=80))
    true = 1 + 0.3 * places.height + 1.5 * processes.draw(places[PLACE], 0.4, rng)
    homes = places[:55].assign(y=rng.normal(0.5 + 0.6 * true[:55], 0.7), age=rng.normal(size=55))
    return homes, places[55:].assign(reading=rng.normal(true[55:], 0.4))


def error(monitors, **options):
    return {"pm": mm.Classical("reading", external=monitors, field=mm.Matern(PLACE), **options)}


def test_everything_is_the_dense_gaussian_law(tables, tmp_path):
    homes, monitors = tables
    priors = KNOWN | {"pm~height": 0.3, "pm~sigma": 0.25}
    mm.fit("y ~ pm", homes, errors=error(monitors, sd=0.4, given="height"), priors=priors).save(tmp_path / "fit.nc")
    fit, new = mm.load(tmp_path / "fit.nc"), pd.DataFrame({"east": [0.5, 1.2], "north": [0.5, 0.1], "height": [0, 2]})
    every = pd.concat([homes, monitors, new])
    mean = 1 + 0.3 * every.height.to_numpy()
    covariance = 2.25 * processes.matern(every[PLACE], every[PLACE], 0.4) + 0.0625 * np.eye(82)
    reading = np.eye(80, 82) * np.repeat([0.6, 1], [55, 25])[:, None]
    total = reading @ covariance @ reading.T + np.diag(np.repeat([0.49, 0.16], [55, 25]))
    surprise = np.r_[homes.y - 0.5, monitors.reading] - reading @ mean
    gain = np.linalg.solve(total, reading @ covariance).T
    mean, sd = mean + gain @ surprise, np.sqrt(np.diag(covariance - gain @ reading @ covariance))
    assert fit.log_marginal_likelihood == pytest.approx(stats.multivariate_normal(cov=total).logpdf(surprise), abs=0.02)
    np.testing.assert_allclose(fit.true_values("pm")[["mean", "sd"]], np.c_[mean, sd][:55], atol=0.005)
    errors = fit.predict(new)[["mean", "sd"]] - np.c_[0.5 + 0.6 * mean, 0.6 * sd][80:]
    assert (np.abs(errors) < 0.07 * 0.6 * sd[80:, None]).all(axis=None)


def test_the_defaults(tables):
    homes, monitors = tables
    fit = mm.fit("y ~ pm + height + age", homes, errors=error(monitors), int_strategy="eb")
    own = {name for name in fit.summary().index if name.startswith("pm~")}
    assert own == {"pm~Intercept", "pm~height", "pm~sd(field)", "pm~range(field)", "pm~error_sd"}
    assert "the nearest reading" in str(fit)
    assert fit.plot("map", figure=Figure()).axes[0].get_title() == "mean of pm"


def test_a_model_file_on_the_log_scale_with_a_field_for_each_year(tables, tmp_path):
    homes, monitors = (table.assign(year=np.arange(len(table)) % 2) for table in tables)
    monitors.assign(reading=np.exp(monitors.reading)).to_csv(tmp_path / "monitors.csv", index=False)
    (tmp_path / "model.toml").write_text(
        'formula = "y ~ log(pm)"\nint_strategy = "eb"\n[errors.pm]\nkind = "classical"\nmeasured = "reading"\n'
        'external = "monitors.csv"\ntransform = "log"\n'
        'field = { kind = "matern", coordinates = ["east", "north"], group = "year", group_prior = 0.95 }\n'
    )
    fit = mm.fit(data=homes, **mm.read_model(tmp_path / "model.toml"))
    slope = fit.summary().loc["log(pm)"]
    assert slope["q2.5"] < 0.6 < slope["q97.5"]
    np.testing.assert_allclose(fit.surface("pm", homes)["q50"], fit.true_values("pm")["q50"], rtol=0.1)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda table: table[:3], {}, "read at 3 places"),
        (lambda table: table.drop(columns="north"), {}, "north"),
        (lambda table: table.assign(east=table.east.mask(table.index == 60)), {}, "needs its coordinates"),
        (lambda table: table, {"given": "age"}, "`external` table too"),
        (lambda table: table, {"sd": 40.0}, "larger than the whole spread"),
    ],
)
def test_refusals(tables, change, options, message):
    with pytest.raises(mm.DataError, match=message):
        mm.fit("y ~ pm", tables[0], errors=error(change(tables[1]), **options))
