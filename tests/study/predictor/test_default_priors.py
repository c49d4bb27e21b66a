import numpy as np
import pytest

import mismeasure as mm
from mismeasure.study.study import compile_study


def prior_of_predictor(study):
    """The prior mean and covariance of the predictor in every row, with the Weibull shape at 1.3."""
    parameters, outcome = {p.name: p for p in study.model.parameters}, study.outcome
    chosen = [parameters[name] for name in outcome.coefficients]
    centring = np.eye(len(chosen)) + [[p.centring.get(q.name, 0) for q in chosen] for p in chosen]
    through = outcome.design @ np.linalg.inv(centring)
    means = [p.prior.mean - 1.3 * p.centring.get("shape", 0) for p in chosen]
    return through @ means, (through * [p.prior.sd**2 for p in chosen]) @ through.T


@pytest.mark.parametrize("terms", ["z * se * g", "z + I(z ** 2) + I(z ** 3)", "0 + g + g:z", "(z + I(z ** 2)) * se"])
def test_default_priors_follow_a_change_of_units(data, terms):
    mean, covariance = prior_of_predictor(compile_study(f"y ~ {terms}", data))
    moved = data.assign(z=1e6 * (data.z + 30), se=data.se / 1e3 + 1, y=7 * data.y + 1000)
    moved_mean, moved_covariance = prior_of_predictor(compile_study(f"y ~ {terms}", moved))
    np.testing.assert_allclose(moved_mean, 7 * mean + 1000, rtol=1e-6)
    np.testing.assert_allclose(moved_covariance, 49 * covariance, atol=1e-5 * 49 * covariance.max())


def test_the_order_of_terms_does_not_change_the_prior(data):
    one, other = (
        prior_of_predictor(compile_study(f"y ~ {t}", data))[1] for t in ("z * se + I(z ** 2)", "I(z ** 2) + se * z")
    )
    np.testing.assert_allclose(one, other)


def test_the_weibull_prior_is_free_of_the_unit_of_time(data):
    years, seconds = (
        prior_of_predictor(compile_study("Surv(t, d) ~ z", data.assign(t=data.t * unit), family="weibull"))[0]
        for unit in (1, 3e7)
    )
    np.testing.assert_allclose(seconds + 1.3 * np.log(3e7), years)


def test_priors_of_a_true_variable_follow_its_units(data):
    def priors(frame):
        errors = {"x": mm.Classical(["w1", "w2"])}
        return {
            p.name: p.prior for p in compile_study("d ~ x", frame, family="binomial", errors=errors).model.parameters
        }

    plain, moved = priors(data), priors(data.assign(w1=data.w1 * 1e6 + 1000, w2=data.w2 * 1e6 + 1000))
    assert moved["x"].sd == pytest.approx(plain["x"].sd / 1e6)
    assert moved["x~Intercept"].mean == pytest.approx(plain["x~Intercept"].mean * 1e6 + 1000)
    assert moved["x~error_sd"].u == pytest.approx(plain["x~error_sd"].u * 1e6)


def test_a_stated_prior_is_on_the_parameter_as_reported(data):
    prior = mm.GaussianPrior(1, 2)
    intercept, slope, _ = compile_study("y ~ se", data, priors={"Intercept": prior, "se": 3}).model.parameters
    assert (intercept.prior, dict(intercept.centring), slope.prior) == (prior, {}, 3)
