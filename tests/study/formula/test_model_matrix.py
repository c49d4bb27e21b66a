"""Designs against formulaic's own materialiser, and terms in true values against plain arithmetic."""

import formulaic
import numpy as np
import pytest

import mismeasure as mm
from mismeasure.study.study import compile_study

REPLICATES = {"x": mm.Classical(["w1", "w2"])}


@pytest.mark.parametrize(
    "terms",
    [
        "z + se",
        "g * h * z",
        "0 + g + z",
        "0 + g:h",
        "g:h",
        "g / z",
        "z:g + h",
        "(z + g + h) ** 2 - g:h",
        "C(site) + I(z**2) + np.log(se) + {z * se}",
        "C(g, contr.treatment('b')) + C(h, levels=['v', 'u'])",
        "center(z) + scale(se) + standardize(m)",
        "poly(z, 3) + poly(se, 2, raw=False)",
        "bs(z, df=5) + bs(se, knots=[0.3, 0.4], degree=2):h",
        "0 + cr(z, df=4)",
        "cr(z, df=3, constraints='center')",
        "below + np.maximum(z - 1, 0)",
        "`âge en années` + I(`âge en années` ** 2)",
    ],
)
def test_columns_are_formulaics(data, terms):
    data["âge en années"] = data["m"]
    outcome, expected = compile_study(f"y ~ {terms}", data).outcome, formulaic.model_matrix(terms, data)
    assert list(outcome.coefficients) == list(expected.columns)
    np.testing.assert_allclose(outcome.design, expected.to_numpy(float), atol=1e-10)


@pytest.mark.parametrize(
    ("term", "expected", "is_plain"),
    [
        ("x:z", lambda x, z: x * z, True),
        ("I((x - 2 * z) / 4)", lambda x, z: (x - 2 * z) / 4, True),
        ("I(-x * z + 1)", lambda x, z: 1 - x * z, True),
        ("I(x ** 2)", lambda x, z: x**2, False),
        ("exp(x * z / 9)", lambda x, z: np.exp(x * z / 9), False),
        ("maximum(x - 5, 0)", lambda x, z: np.maximum(x - 5, 0), False),
        ("log(1 + x ** 2)", lambda x, z: np.log(1 + x**2), False),
    ],
)
def test_a_transformation_applies_to_the_true_value(data, point, term, expected, is_plain):
    study = compile_study(f"y ~ 0 + {term}", data, errors=REPLICATES)
    at = point(study.model)
    np.testing.assert_allclose(at.predictor(), at.p[term] * expected(at.v["x"], data.z))
    assert all(isinstance(f, str) for one in study.outcome.terms for f in one.factors) == is_plain


def test_on_the_log_scale_the_log_is_the_latent_itself(data, point):
    study = compile_study("y ~ 0 + log2(x) + x", data, errors={"x": mm.Classical(["w1", "w2"], transform="log")})
    at = point(study.model)
    np.testing.assert_allclose(at.predictor(), at.p["log2(x)"] * at.v["x"] / np.log(2) + at.p["x"] * np.exp(at.v["x"]))
    assert study.outcome.terms[0].factors == ("x",)


def test_a_natural_spline_of_a_true_value_is_straight_beyond_the_readings(data, point):
    at = point(compile_study("y ~ ns(x, 3)", data, errors=REPLICATES).model)
    at.v["x"] = np.linspace(20, 40, len(data))
    np.testing.assert_allclose(np.diff(at.predictor(), 2), 0, atol=1e-9)


@pytest.mark.parametrize(
    ("coding", "name", "values"),
    [
        ({0: "no", 1: "yes"}, "smoke[T.yes]", (0, 1)),
        ({0: 1, 1: 2}, "smoke", (1, 2)),
        ({0: False, 1: True}, "smoke", (0, 1)),
    ],
)
def test_any_two_values_make_a_binary_covariate(data, point, coding, name, values):
    at = point(compile_study("y ~ smoke", data.assign(smoke=data.smoke.map(coding)), missing="model").model)
    assert at.latents["smoke"].classes == 2
    np.testing.assert_array_equal(at.latents["smoke"].known, data.smoke)
    np.testing.assert_allclose(
        at.predictor(), at.p["Intercept"] + at.p[name] * np.take(values, at.v["smoke"].astype(int))
    )


def test_offsets_add_up_however_they_are_given(data):
    for formula, offset in [("z + offset(log(t))", None), ("z", "log(t)"), ("z", np.log(data.t)), ("z", "ln")]:
        study = compile_study(f"count ~ {formula}", data.assign(ln=np.log(data.t)), family="poisson", offset=offset)
        np.testing.assert_allclose(study.outcome.offset, np.log(data.t))
