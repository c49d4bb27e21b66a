"""Small slips in valid input give a result or one of our own errors, and nothing else."""

import re

import numpy as np
import pandas as pd
import pytest

import mismeasure as mm
from mismeasure.study.study import compile_study

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

FORMULAS = {
    "y ~ x * C(g, contr.treatment('b')) + I(z ** 2) + (1 + z | site)": "gaussian",
    "log(t) ~ bs(x, df=4, degree=2) + poly(z, 2) + scale(site) - 1": "gaussian",
    "d ~ (x + z + g) ** 2 + maximum(x - 1, 0) + (1 | g/site)": "binomial",
    "d ~ cr(z, df=3) + x:I(g == 'a') + offset(log(t)) + (0 + z || site)": "poisson",
    "Surv(t / 2, t, d == 1) ~ ns(x, knots=[0, 1]) + C(g, levels=['a', 'b', 'c']) + strata(`two words`)": "cox",
}
TOKEN = re.compile(r"(?:`[^`]*`|'\w*'|[\w.]+|\*\*|==|\|\||\S) ?")
ODD = ["0", "-1", "1e308", "1e-320", "0.5", "None", "True", "''", "[]", "()", "é", "\x00", "\n", "lambda", "...", "1j"]
CELLS = ["", "NA", "inf", "1e200", "1e-200", "-1", "0", "<0.2", "<", "yes", "1,5", '"', "2020-01-01", "9" * 40, "\x00"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 90))
    columns = {"w1": rng.normal(x, 0.5), "w2": rng.normal(x, 0.5), "y": rng.normal(x), "t": rng.exponential(size=90)}
    codes = {"d": rng.integers(2, size=90), "site": rng.integers(6, size=90), "two words": rng.integers(2, size=90)}
    return pd.DataFrame(columns | codes | {"z": z, "g": rng.choice(list("abc"), 90)}).round(3)


def tally(attempt, inputs):
    """How many inputs were accepted."""
    accepted, escaped = 0, []
    for entry in inputs:
        try:
            attempt(entry)
            accepted += 1
        except mm.MismeasureError:
            pass
        except Exception as error:
            escaped.append(f"{entry!r}: {error!r}")
    assert not escaped, "\n".join(escaped[:12])
    return accepted


def slips(formula, rng):
    tokens, words = TOKEN.findall(formula), TOKEN.findall(" ".join(FORMULAS)) + ODD * 3
    for _ in range(rng.integers(1, 3)):
        at = rng.integers(len(tokens))
        tokens[at : at + int(rng.random() < 0.8)] = [words[rng.integers(len(words))]] * int(rng.random() < 0.85)
    return "".join(tokens)


@pytest.mark.parametrize("formula", FORMULAS)
def test_formulas(data, formula):
    def attempt(text):
        compile_study(text, data, family=FORMULAS[formula], errors={"x": mm.Classical(["w1", "w2"])})

    rng = np.random.default_rng(0)
    attempt(formula)
    assert tally(attempt, [slips(formula, rng) for _ in range(400)]) > 5


@pytest.mark.parametrize(("outcome", "family"), [("y", "gaussian"), ("d", "poisson"), ("Surv(t, d)", "weibull")])
def test_one_odd_cell_in_a_file(data, tmp_path, outcome, family):
    def attempt(change):
        table = data.astype(str)
        table.loc[40, change[0]] = change[1]
        table.to_csv(tmp_path / "data.csv", index=False)
        errors = {"x": mm.Classical(["w1", "w2"])}
        fit = mm.fit(f"{outcome} ~ x + z", mm.read_data(tmp_path / "data.csv"), family=family, errors=errors)
        assert np.isfinite(fit.summary()).all(axis=None)

    columns = ["w2", "z", *re.findall(r"\b[ydt]\b", outcome)]
    assert tally(attempt, [(column, cell) for column in columns for cell in CELLS]) > 10
