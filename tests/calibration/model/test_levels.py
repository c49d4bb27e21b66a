import numpy as np
import pytest
from cohorts import substudies

import mismeasure as mm
from mismeasure.calibration import estimation
from mismeasure.calibration.model.levels import with_latent_levels
from mismeasure.inference import LogPosterior

DATA = substudies(np.random.default_rng(1), 30, 60, power=False)


def calibrate(**options):
    return mm.calibrate(DATA, "new", readers="random", subject_effects=False, **options)


def test_latent_levels_leave_the_posterior_as_it_is(monkeypatch):
    """The posterior is Gaussian in the levels, so Laplace's method on them is exact."""
    models = []
    monkeypatch.setattr(
        estimation, "with_latent_levels", lambda *given: models.append(given) or with_latent_levels(*given)
    )
    summary = calibrate().summary()
    whole, rest = LogPosterior(models[0][0]), LogPosterior(with_latent_levels(*models[0]))
    is_level = ~np.isin(whole.coordinates.names, rest.coordinates.names)
    assert is_level.sum() == 4
    for column in ("q50", "q97.5"):
        point = whole.coordinates.internal(summary.loc[whole.coordinates.names, column].to_numpy()[None])
        log, slopes = whole.evaluate(point + np.vstack([0 * point, np.eye(len(is_level))[is_level]]))
        score, information = slopes[0, is_level], (slopes[0] - slopes[1:])[:, is_level]
        volume = score @ np.linalg.solve(information, score) - np.linalg.slogdet(information / (2 * np.pi))[1]
        assert rest.evaluate(point[:, ~is_level])[0][0] == pytest.approx(log[0] + volume / 2, abs=1e-5)


def test_levels_keep_their_rows_and_draws():
    calibration = calibrate(priors={"old~Intercept": 6.0})
    summary, draws = calibration.summary(), calibration.estimates.draws
    assert "old~Intercept" not in summary.index
    assert list(summary.index).index("oldest~Intercept") + 1 == list(summary.index).index("oldest~slope")
    assert len({len(values) for values in draws.values()}) == 1
    assert np.corrcoef(draws["oldest~Intercept"], draws["oldest~slope"])[0, 1] < -0.5
