"""A bad value of an option that widens a model is refused, with its cause."""

import numpy as np
import pytest

import mismeasure as mm

PAIR = {"x": mm.Classical(["w1", "w2"]), "v": mm.Classical(["v1", "v2"])}
REFUSED = mm.ModelError, mm.DataError


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"classes": value}, "`classes` must be 'skewed' or a count") for value in (0, 9, 2.5, True, "skew", [2])),
        *(({name: "yes"}, f"`{name}` must be True or False") for name in ("wild", "unequal", "lognormal")),
        ({"positive": "yes"}, "`positive` must be True, False or"),
        ({"spread": 2}, "`spread` must be text"),
        ({"error_spread": True}, "`error_spread` must be text"),
        ({"effects": 3}, "`effects` takes the name"),
        ({"lognormal": True, "transform": "log"}, "`lognormal` cannot go with `transform`"),
        ({"lognormal": True, "sd": 0.5}, "`lognormal` cannot go with `sd`"),
        ({"lognormal": True, "given": "0 + z"}, "needs an intercept"),
        ({"spread": "nothing"}, "nothing"),
        ({"error_spread": "nothing"}, "nothing"),
        ({"spread": "x"}, "cannot depend on the true value 'x'"),
        ({"error_spread": "x:z"}, "cannot depend on the true value 'x'"),
        ({"spread": "one"}, "'one' is constant"),
        ({"spread": "(1 | site)"}, "random effect"),
        ({"error_spread": "z + (1 | site)"}, "random effect"),
        ({"spread": "gappy"}, "gappy"),
        ({"effects": ("week",)}, "'week', which is not among the fit's `effects`"),
        ({"positive": True, "validation": "dose"}, "is negative"),
    ],
    ids=str,
)
def test_an_option_of_an_error_model(data, options, cause):
    data = data.assign(one=1.0, gappy=data["gold"])
    with pytest.raises(REFUSED, match=cause):
        mm.fit("y ~ x + z", data, errors={"x": mm.Classical(["w1", "w2"], **options)}, adapt=False)


def test_a_lognormal_value_has_positive_readings(data):
    with pytest.raises(mm.DataError, match=r"'w1'.*positive"):
        errors = {"x": mm.Classical(["w1", "w2"], lognormal=True)}
        mm.fit("y ~ x", data.assign(w1=data["w1"] - 5), errors=errors, adapt=False)


@pytest.mark.parametrize(
    ("correlations", "cause"),
    [
        ([("x", "v")], "is a dict"),
        ({"x": 0.3}, "two different names"),
        ({("x", "x"): 0.3}, "two different names"),
        ({("x", "v"): 0.3, ("v", "x"): 0.3}, "twice"),
        ({("x", "v"): True}, "a number, a column, a prior or None"),
        ({("x", "v"): 1}, "between -1 and 1"),
        ({("x", "v"): -1.5}, "-1"),
        ({("x", "v"): np.nan}, r"error_cor\(x,v\)"),
        ({("x", "v"): "truth"}, "'truth' is not between -1 and 1"),
        ({("x", "v"): "gappy"}, "empty or impossible"),
        ({("x", "v"): "nothing"}, "nothing"),
        ({("x", "z"): 0.3}, "'z', which has no error model"),
        ({("x", "y"): None}, "give it as a number or a column"),
        ({("x", "v"): None, ("x", "y"): "se"}, "must be numbers or columns too"),
        ({("x", "v"): 0.9, ("x", "y"): 0.9, ("v", "y"): -0.9}, "impossible"),
        ({("x", "v"): 0.8, ("x", "y"): 0.8}, "impossible"),
    ],
    ids=str,
)
def test_a_correlation(data, correlations, cause):
    with pytest.raises(REFUSED, match=cause):
        mm.fit(
            "y ~ x + v", data.assign(gappy=data["gold"] / 20), errors=PAIR, correlated_errors=correlations, adapt=False
        )


def test_only_a_gaussian_outcome_has_a_correlated_error(data):
    with pytest.raises(mm.ModelError, match="must be Gaussian"):
        mm.fit("d ~ x + v", data, family="binomial", errors=PAIR, correlated_errors={("x", "d"): 0.3})
