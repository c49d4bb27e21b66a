import numpy as np
import pandas as pd
import pytest

import mismeasure as mm
from mismeasure import Berkson, Censored, Classical, Misclassified, Missing, Mixture
from mismeasure.study.study import compile_study

TWICE = ["w1", "w2"]


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (Classical("w1"), "Nothing identifies 'x~error_sd'.*replicates.*known `sd`.*priors="),
        (Classical(["w1", "blank"]), "Nothing identifies 'x~error_sd'"),
        (Classical(surrogates="q"), "Nothing identifies 'q~x'"),
        (Berkson("w1"), "Nothing identifies 'x~berkson_sd'"),
        (Berkson("w1", sd=1, slope=None), "Nothing identifies 'x~w1'"),
        (Mixture("w1", instruments="m"), "Nothing identifies 'x~berkson_sd'"),
        (Mixture("w1", berkson_ratio=1), "Nothing identifies 'x~error_sd'"),
        (Misclassified("test"), "Nothing identifies 'x~sensitivity'"),
        (Misclassified("test", sensitivity=0.9), "Nothing identifies 'x~specificity'"),
        (Misclassified("test", sensitivity=0.5, specificity=0.5), "sum to at most 1"),
        (Misclassified("count", sensitivity=0.9, specificity=0.9), "'count' is not binary"),
        (Classical("w1", sd=2), "larger than the whole spread"),
        (Classical("w1", sd="z"), "'z' is negative"),
        (Classical("w1", sd="w2"), "'w2' is empty beside a reading"),
        (Classical(["w1", "copy"]), "agree exactly"),
        (Classical(TWICE, sd=0), "Exact values of 'x' disagree"),
        (Classical(["w1", "w22"]), "no column 'w22'.*Did you mean 'w2'"),
        (Classical("blank", sd=1), "no measurement in any row"),
        (Classical("one", sd=1), "constant"),
        (Classical("w1", sd=0.1, by="site"), r"'w1' has conflicting values in 12 levels of 'site' \(0, 1,"),
        (Classical("m", sd=0.1, transform="log"), "'m' is zero or negative"),
        (Classical(TWICE, given="x"), "cycle"),
        (Classical(TWICE, given="y"), "is the outcome"),
        (Classical(["w1", "z"]), "cannot also be a covariate"),
        (Classical(TWICE, differential="z"), "Too many levels of 'z'"),
        (Classical("w", readings={"site": [0, 99], "w": [1, 2]}, by="site"), "not found in the data"),
        (Classical("w", readings={"w": [1, 2]}), "whose each reading"),
        (Censored(4.5), "empty, which may mean missing or below"),
        (Censored(flag="below"), "flagged but has no limit"),
        (Censored(9, flag="one"), "below its limit wherever"),
        (Censored(4.5, flag="below", lower=5), "`lower` is not below"),
    ],
)
def test_error_models(data, error, message):
    with pytest.raises(mm.MismeasureError, match=message):
        compile_study("y ~ x + z", data.assign(x=data.level, blank=np.nan, one=1, copy=data.w1), errors={"x": error})


@pytest.mark.parametrize(
    ("formula", "error", "options"),
    [
        ("y ~ x", Classical("w1", sd=mm.PCPrecision(1, 0.05)), {}),
        ("y ~ x", Classical("w1"), {"priors": {"x~error_sd": mm.PCPrecision(1, 0.05)}}),
        ("y ~ x", Classical("w1"), {"priors": {"x~sigma": 1}}),
        ("y ~ x", Classical("w1", validation="gold"), {}),
        ("y ~ x", Classical("w1", surrogates="q"), {}),
        ("y ~ x", Berkson("dose", by="site"), {}),
        ("count ~ x", Berkson("w1"), {"family": "poisson"}),
    ],
)
def test_an_error_that_something_identifies_is_accepted(data, formula, error, options):
    assert "x" in compile_study(formula, data, errors={"x": error}, **options).variables


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ z + zz", {}, "'zz' is neither a column.*Did you mean 'z'"),
        ("y ~ z", {"family": "binomal"}, "Did you mean 'binomial'"),
        ("y ~ z", {"missing": "dorp"}, "Did you mean 'drop'"),
        ("y ~ z", {"priors": {"sigam": 1}}, "Did you mean 'sigma'"),
        ("y ~ z", {"priors": {"sigma": -1}}, "cannot be negative"),
        ("y ~ z", {"priors": {"sigma": 0}}, "cannot be fixed at zero"),
        ("y ~ z", {"priors": {"sigma": "wide"}}, "a prior or a number"),
        ("y ~ z", {"errors": {"x": Classical(TWICE)}}, "not in the formula"),
        ("y ~ z", {"errors": {"z": Missing}}, "an error model"),
        ("y ~ z", {"trials": 3}, "belongs to family='binomial'"),
        ("y ~ z + strata(g)", {}, "belongs to family='cox'"),
        ("y ~ z + one", {}, "'one' is constant"),
        ("y ~ z + se + I(z - 2 * se)", {}, "linear combination of 'z', 'se'"),
        ("y ~ z + sigma", {}, "Two parameters would be called 'sigma'"),
        ("y ~ log(z)", {}, r"'log\(z\)' is not a finite number"),
        ("y ~ z + maximum(-1, 1e308)", {}, r"is over 1e\+120 in size in 120 rows"),
        ("y ~ scale(z * 1e200)", {}, r"transformation of z is over 1e\+120"),
        ("I(y * 1e200) ~ z", {}, r"outcome .* is over 1e\+120"),
        ("y ~ I(z * 1e-200)", {}, "never over 1e-120 in size. Rescale"),
        ("log(z) ~ se", {}, "not a finite number"),
        ("y ~ q + smoke", {}, r"'q' in \d+ rows.*'smoke' in \d+ rows.*missing='model'.*'drop'.*'complete'"),
        ("y ~ (1 | smoke)", {"missing": "model"}, "cannot be modelled"),
        ("y ~ (1 | truth)", {}, r"Nothing identifies 'sd\(truth\)'"),
        ("y ~ (1 | one)", {}, "one level"),
        ("y ~ I(g == 'A')", {}, "no level 'A'"),
        ("y ~ log(x)", {"errors": {"x": Classical(TWICE)}}, "transform='log'"),
        ("y ~ I(x ** 0.5)", {"errors": {"x": Classical(TWICE)}}, "transform='log'"),
        ("y ~ I(x > 5)", {"errors": {"x": Classical(TWICE)}}, "jumps"),
        ("y ~ C(x)", {"errors": {"x": Classical(TWICE)}}, "factor"),
        ("y ~ x + (1 | site)", {"errors": {"x": Berkson("dose", by="site")}}, "Nothing identifies 'x~berkson_sd'"),
        ("y ~ z", {"errors": {"z": Censored()}}, "Nothing says which values"),
        ("log(t) ~ z", {"errors": {"t": Classical(sd=0.1)}}, "not on the scale"),
        ("d ~ z", {"family": "binomial", "errors": {"d": Classical(sd=0.1)}}, "only a Gaussian"),
        ("one ~ z", {}, "constant"),
        ("one ~ z", {"family": "binomial"}, "only events"),
        ("count ~ z", {"family": "binomial"}, "exceeds its trials"),
        ("t ~ z", {"family": "poisson"}, "not a whole number"),
        ("I(count - 1) ~ z", {"family": "poisson"}, "negative"),
        ("t ~ z", {"family": "cox"}, "needs Surv"),
        ("Surv(t, d) ~ z", {}, "survival outcome"),
        ("Surv(z, d) ~ se", {"family": "weibull"}, "not positive"),
        ("Surv(t, count) ~ z", {"family": "weibull"}, "not 0 or 1"),
        ("Surv(t, one == 0) ~ z", {"family": "cox"}, "no events"),
        ("Surv(one, t, d) ~ z", {"family": "weibull"}, "not before the exit"),
        ("Surv(t, d) ~ dose + strata(site)", {"family": "cox"}, "constant within the strata"),
    ],
)
def test_formulas_and_options(data, formula, options, message):
    with pytest.raises(mm.MismeasureError, match=message):
        compile_study(formula, data.assign(one=1, sigma=data.se), **options)


@pytest.mark.parametrize(
    ("cell", "message"),
    [("refused", "has 'refused'"), ("<0.2", "has '<0.2'"), ("1,5", "has '1,5'"), (np.inf, "is infinite")],
)
def test_a_bad_cell_is_named_by_column_and_row(data, cell, message):
    data = data.astype({"z": object}).set_axis([f"p{k}" for k in range(len(data))])
    data.loc["p7", "z"] = cell
    with pytest.raises(mm.DataError, match=rf"Column 'z' .*{message} in 1 row of the data \(p7\)"):
        compile_study("y ~ z", data)


def test_decimal_commas_and_dates_do_not_become_factors(data):
    with pytest.raises(mm.DataError, match="decimal"):
        compile_study("y ~ z", data.assign(z=data.z.round(1).astype(str).str.replace(".", ",")))
    with pytest.raises(mm.DataError, match="dates"):
        compile_study("y ~ z", data.assign(z=pd.date_range("2020", periods=len(data))))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("data.csv", "must be a pandas"),
        ({"y": [1, 2, 3], "z": [1, 2]}, "shape"),
        ({"y": [1, 2, 4], "z": np.ones((3, 2))}, "shape"),
        ({"y": [], "z": []}, "no rows"),
        ({"y": pd.Series([1, 2, 4]), "z": pd.Series([1, 2, 3], [2, 1, 0])}, "different indexes"),
        (pd.DataFrame(np.eye(3), columns=["y", "z", "z"]), "Several columns"),
        ({"y": np.arange(900), "z": [f"p{k}" for k in range(900)]}, "Too many levels"),
    ],
)
def test_tables(table, message):
    with pytest.raises(mm.MismeasureError, match=message):
        compile_study("y ~ z", table)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Classical("w", sd=-1), "`sd` must be zero or more"),
        (lambda: Berkson("w", sd=np.nan), "`sd` must be zero or more"),
        (lambda: Classical("w", surrogate="q"), "Did you mean 'surrogates'"),
        (lambda: Classical(["w", "w"]), "named twice"),
        (lambda: Classical(np.ones(3)), "name of a column"),
        (lambda: Berkson(), "missing a required argument"),
        (lambda: Misclassified("w", sensitivity=90), "probability"),
        (lambda: Missing(transform="sqrt"), "'log' or None"),
    ],
)
def test_constructors(make, message):
    with pytest.raises(mm.ModelError, match=message):
        make()
