import numpy as np
import pytest

import mismeasure as mm
from mismeasure.study.formula.parser import parse_formula
from mismeasure.study.study import compile_study


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ print(z)", "not among the functions"),
        ("y ~ body mass", "back quotes"),
        ("y ~ I(len(z))", "not among the functions"),
        ("len(y) ~ z", "not among the functions"),
        ("y ~ np.load('absent.npy')", "not among the functions"),
        ("y ~ I(z.real)", "only columns"),
        ("y ~ I([v for v in z])", "only columns"),
        ("y ~ bs(z, df=abs(4))", "written out"),
        ("y ~ lgo(z)", "Did you mean 'log'"),
        ("y ~ z ** 2", r"I\(x \*\* 2\)"),
        ("y ~ z ^ 2", r"I\(x \*\* 2\)"),
        ("y + d ~ z", "one outcome"),
        ("y", "one '~'"),
        ("y ~ z ~ d", "one '~'"),
        ("y ~ z | g", "random effect"),
        ("y ~ (1 | log(z))", "random effects"),
        ("y ~ (z + ", "Cannot read"),
        ("y ~ 2:z", "multiply"),
        ("y ~ bs(z, dof=4)", "Cannot use bs"),
        ("y ~ log(bs(z, df=4))", "on its own"),
        ("y ~ " + "z + " * 3000 + "z", "characters"),
        ("y ~ " + "(" * 99 + "z" + ")" * 99, "nested"),
        ("y ~ " + " * ".join(f"z{k}" for k in range(40)), "expansion"),
        ("y ~ (z + d) ** 999999", "factors"),
        (None, "must be text"),
    ],
)
def test_a_bad_formula_is_refused(data, formula, message):
    with pytest.raises(mm.ModelError, match=message):
        compile_study(formula, data)


def test_random_effects_are_told_from_other_bars():
    terms = parse_formula("y ~ (1 | a/b) + I((z > 1) | (z < 0)) + `p|q` + (0 + t || c) - 1").terms
    assert [term[0].name for term in terms.fixed] == ["I((z > 1) | (z < 0))", "p|q"]
    assert [(g.columns, len(g.terms), g.correlated) for g in terms.groups] == [
        (("a",), 1, True),
        (("a", "b"), 1, True),
        (("c",), 1, False),
    ]


def test_random_text_gives_a_model_or_our_own_error(data):
    words = [
        *"zgx+-*:/()|~01,`'.{}[]^ ",
        " + ",
        " + ",
        "z",
        "**",
        "I(",
        "log(",
        "C(",
        "bs(",
        "df=",
        "(1 | g)",
        "Surv(",
        "==",
        "%in%",
    ]
    rng, compiled = np.random.default_rng(0), 0
    for _ in range(3000):
        try:
            compile_study(
                "y ~ x + " + "".join(rng.choice(words, rng.integers(1, 7))),
                data,
                errors={"x": mm.Classical(["w1", "w2"])},
            )
            compiled += 1
        except mm.MismeasureError:
            pass
    assert compiled > 30


def test_the_log_of_a_true_value_with_negative_readings_points_to_the_transform():
    data = {"y": [1.0, 2.0, 0.5, 3.0, 2.5], "w": [-1.0, 2.0, 0.5, 3.0, 1.0]}
    with pytest.raises(mm.ModelError, match="transform='log'"):
        mm.fit("y ~ log(x)", data, errors={"x": mm.Classical("w", sd=0.3)})


@pytest.mark.parametrize(
    ("text", "name", "columns"),
    [
        ("I(`sbp 10`-`sbp 1`)", "I(`sbp 10` - `sbp 1`)", ["sbp 10", "sbp 1"]),
        ("I(`a b` * `a-b` + `a b`)", "I(`a b` * `a-b` + `a b`)", ["a b", "a-b"]),
        ("log(`\u00b5g`)", "log(\u00b5g)", ["\u00b5g"]),
        ("log(\u00b5g)", "log(\u00b5g)", ["\u00b5g"]),
        ("log(`m\u00b2`)", "log(`m\u00b2`)", ["m\u00b2"]),
        ("log(`class`)", "log(`class`)", ["class"]),
        ("sqrt(`None`)", "sqrt(`None`)", ["None"]),
        ("log(`x`)", "log(x)", ["x"]),
        ("I(`2020` + 2020)", "I(`2020` + 2020)", ["2020"]),
        ("log(`mother's age (y)`)", "log(`mother's age (y)`)", ["mother's age (y)"]),
        ("I(`a b` == '`a b`')", "I(`a b` == '`a b`')", ["a b"]),
        ("a.b + `a.b`", "a.b", ["a.b"]),
    ],
)
def test_quoted_names_inside_calls(text, name, columns):
    terms = parse_formula(f"y ~ 0 + {text}").terms
    assert [factor.name for term in terms.fixed for factor in term] == [name]
    assert terms.covariates == columns
