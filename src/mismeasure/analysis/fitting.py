"""`fit`: from a formula and data to a posterior."""

from collections.abc import Iterable, Mapping
from typing import Any

from mismeasure.analysis.dispatch import AnyFit, fit_study
from mismeasure.estimators.method import Method
from mismeasure.estimators.methods.registry import resolve
from mismeasure.model.components.base import Component
from mismeasure.model.priors import Prior
from mismeasure.options import checked_options
from mismeasure.study.covariates.error_model import ErrorModel
from mismeasure.study.families.base import Family
from mismeasure.study.residuals.correlation import Correlations
from mismeasure.study.study import compile_study
from mismeasure.study.survey.design import Survey


@checked_options
def fit(
    formula: str,
    data: Any,
    *,
    family: str | Family = "gaussian",
    errors: Mapping[str, ErrorModel] | None = None,
    effects: Mapping[str, Component] | None = None,
    priors: Mapping[str, Prior | float] | None = None,
    trials: Any = None,
    offset: Any = None,
    missing: str | None = None,
    pieces: int | str | None = None,
    allow_values: float | Iterable[float] | None = None,
    design: Survey | None = None,
    correlated_errors: Correlations | None = None,
    adapt: bool = True,
    method: str | Method = "bayes",
    seed: int | None = None,
    int_strategy: str = "auto",
    strategy: str = "units",
) -> AnyFit:
    """Fit a regression on true covariates, of which the data hold only measurements.

    formula: names the true covariates, as in "Surv(t, d) ~ sbp + age + (1 | clinic)".
    data: a pandas or Polars DataFrame, an Arrow table or a dict of columns. It is never modified.
    family: "gaussian", "student", "gamma", "binomial", "beta_binomial", "ordinal", "poisson", "negative_binomial",
        "zero_inflated_poisson", "zero_inflated_negative_binomial", "weibull" or "cox"; or an object with options, such
        as Binomial(link="probit"), or a `Family` of your own.
    errors: for each true variable, one of Classical, Berkson, Mixture, Censored, Missing and Misclassified.
    effects: latent components, each keyed by the column that indexes it.
    priors: by parameter name, a prior or a number that fixes it.
    trials, offset: a column, an expression such as "log(years)", a number or an array.
    missing: what to do with other empty cells, which are refused by default: "model", "drop" or "complete".
    pieces: for "cox", a baseline hazard of so many constant pieces in each stratum, or "auto", in place of a free one.
    allow_values: numbers such as 999 that are real, though they would be refused as codes for a missing value.
    design: a `Survey`, with the weights, strata and clusters by which the rows were sampled.
    correlated_errors: for pairs of variables, their errors' correlation: a number, a column, a prior or None.
    adapt: whether the data may widen the model where they contradict it. False fits exactly what is written.
    method: "bayes", "naive", "rc", "simex", "ml", "eee" or "mi", or an object with options, such as RC(use="first").
    seed: for methods that draw random numbers. The Bayesian fit draws none.
    int_strategy, strategy: how the posterior is integrated, as in `inla`.
    """
    chosen = resolve(method)
    study = compile_study(
        formula,
        data,
        family=family,
        errors=errors,
        effects=effects,
        priors=priors,
        trials=trials,
        offset=offset,
        missing=missing,
        pieces=pieces,
        allow_values=allow_values,
        design=design,
        correlated_errors=correlated_errors,
    )
    return fit_study(study, chosen, seed, {"adapt": adapt, "int_strategy": int_strategy, "strategy": strategy})
