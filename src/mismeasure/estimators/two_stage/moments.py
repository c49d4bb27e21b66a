"""Closed-form moment estimates for a mixture of errors with one reading, one instrument and one surrogate."""

import numpy as np

from mismeasure.arrays import Array
from mismeasure.estimators.variance.solution import Solution
from mismeasure.exceptions import ConvergenceError
from mismeasure.model.independence import IndependentUnits
from mismeasure.study.study import Study

LEAST_SHARE = 1e-4  # of a variance, for a part of it whose moment estimate is not positive
TINY = 1e-20  # the imaginary step, which differentiates without cancellation


def mixture_moments(
    study: Study, wanted: list[str], independent: IndependentUnits | None, anchor: str
) -> Solution | None:
    """The nuisance parameters `wanted`, and a linear model's sigma, from the rows that have every measurement.

    None unless the design is that one, with the same error-free terms in every equation and no survey weights.
    """
    layout = _layout(study)
    if layout is None or study.survey:
        return None
    (variable,), design, columns = study.variables.values(), study.outcome.design, layout
    assert design is not None
    (instrument,), (surrogate,), name = variable.error.instruments, variable.error.surrogates, variable.name
    lines = [f"{owner}~{term}" for owner in (name, instrument, surrogate) for term in study.outcome.coefficients]
    errors = [f"{name}~error_sd", f"{name}~berkson_sd"]
    spreads = [f"{name}~sigma", *errors, f"{instrument}~sigma", f"{surrogate}~sigma", "sigma"]
    names = [*lines, f"{instrument}~{name}", f"{surrogate}~{name}", *spreads]
    absent = [error for error in errors if error in study.parameters and study.parameters[error].prior == 0]
    complete = ~np.isnan(columns).any(1)
    if set(wanted) != set(names[:-1]) - set(absent) or complete.sum() < design.shape[1] + 10:
        return None
    if np.linalg.matrix_rank(design[complete]) < design.shape[1]:
        return None
    # Anchored on the outcome these are the published equations, which do not change when an error is stated absent.
    has_berkson = anchor == "outcome" or errors[1] not in absent
    working, influence = _solve(design[complete], columns[complete], has_berkson, anchor)
    if has_berkson and anchor != "outcome":
        _confine(working[-8:], influence[:, -8:])
    spread_out = np.zeros((len(columns), len(names)))
    spread_out[complete] = influence
    on_bound = np.append(np.zeros(len(names) - len(spreads), bool), _admit(working[-8:], has_berkson))
    solution = Solution(names, np.isin(names, spreads), working, spread_out[: None if independent else 0], on_bound)
    has_sigma = study.outcome.likelihood.is_gaussian and study.parameters["sigma"].is_free
    return solution.only(np.isin(names, [*wanted, *["sigma"] * has_sigma]))


def _layout(study: Study) -> Array | None:
    """The columns reading, instrument, surrogate and outcome."""
    if len(study.variables) != 1 or len(study.model.tables) != 1 or study.outcome.design is None:
        return None
    (variable,), terms = study.variables.values(), study.outcome.terms
    error, observed = variable.error, variable.observed
    is_plain = len(terms) == 1 and terms[0].factors == (variable.name,) and terms[0].weight is None
    is_simple = (observed.readings.weight == 1).all() and observed.counts.max() <= 1 and np.isnan(observed.exact).all()
    if not (is_plain and is_simple and len(error.instruments) == len(error.surrogates) == 1):
        return None
    reading = np.fmax(observed.readings.means(variable.units.rows), observed.read_exactly)
    return np.column_stack(
        [reading, *(observed.indirect[c] for c in error.indirect), study.family.linear_response(study.response)]
    )


def _solve(design: Array, columns: Array, has_berkson: bool, anchor: str) -> tuple[Array, Array]:
    """The estimates and each row's influence, from the regressions on the design and their residual covariance."""
    weights = np.linalg.pinv(design)
    lines = weights @ columns
    residuals = columns - design @ lines
    products = residuals[:, :, None] * residuals[:, None, :]
    covariance = products.mean(0)
    moved_lines = lines + 1j * TINY * weights.T[:, :, None] * residuals[:, None, :]
    moved = covariance + 1j * TINY * (products - covariance) / len(design)
    figures = _equations(moved_lines, moved, has_berkson, anchor)
    return figures[0].real, figures.imag / TINY


def _equations(lines: Array, covariance: Array, has_berkson: bool, anchor: str) -> Array:
    """With w = L + u, m = a L + v, q = g x + e and y = b x + r, given the error-free terms:

    var L = cov(w, m) cov(w, q) / cov(m, q), a = cov(w, m) / var L, g = cov(m, q) / cov(w, m),
    b = cov(m, y) / cov(w, m) and var x = cov(q, y) / (g b). Each noise takes the rest of its column's variance.
    With the outcome as `anchor`, y takes the place of q in var L.
    """
    (ww, wm, wq, wy), (_, mm, mq, my), (_, _, qq, qy), (*_, yy) = np.moveaxis(covariance, 0, -1)
    latent, g, b = wm * (wy / my if anchor == "outcome" else wq / mq), mq / wm, my / wm
    a, true = wm / latent, qy / (g * b) if has_berkson else latent
    w, m, q, _ = np.moveaxis(lines, -1, 0)
    rests = [ww - latent, true - latent, mm - a * a * latent, qq - g * g * true, yy - b * b * true]
    return np.column_stack([w, m - a[:, None] * w, q - g[:, None] * w, a, g, latent, *rests])


def _confine(figures: Array, influence: Array) -> None:
    """The Berkson variance lies between zero and its sum s with the surrogate's noise, so its error is at most s / 2.

    When the covariate has little effect, the first-order error would be far larger, and inflate every other.
    """
    g, berkson = figures[1], influence[:, 4].copy()
    excess = max(1 - abs(figures[4] + figures[6] / g**2) / 2 / np.linalg.norm(berkson), 0)
    influence[:, 4] -= excess * berkson
    influence[:, 6] += excess * g**2 * berkson


def _admit(figures: Array, has_berkson: bool) -> Array:
    """Move the six variances that follow the two slopes to their nearest possible values, and say which hit zero."""
    (a, g, latent), variances = figures[:3], figures[2:]
    if not (np.isfinite(figures).all() and latent > 0):
        raise ConvergenceError(
            "The moment equations have no solution: the reading, the instrument and the surrogate are not correlated "
            "as measurements of one value would be. Check the columns, or use method='bayes'."
        )
    if has_berkson:  # the Berkson error and the surrogate's noise share one variance, which the outcome divides
        shared = variances[2] + variances[4] / g**2
        variances[2] = min(max(variances[2], 0), shared)
        variances[4] = g**2 * (shared - variances[2])
    least = LEAST_SHARE * np.array([0, latent, latent, a * a * latent, g * g * latent, abs(variances[5])])
    on_bound = variances < least
    variances[on_bound] = least[on_bound]
    return on_bound
