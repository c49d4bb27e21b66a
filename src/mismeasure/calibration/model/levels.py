"""Levels and intercepts as latent values, for a calibration with random readers.

The readings tell only the sum of a level and its readers' mean effect, so the level's spread follows the readers' sd.
Among the parameters the two make a funnel, which only long sampling can explore. Beside the readers in the field, a
level is integrated out with them.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mismeasure.inference import LogPosterior
from mismeasure.model.description import Equation, Latent, Link, Model, Table, Term
from mismeasure.model.likelihoods import GaussianLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import GaussianPrior


def with_latent_levels(model: Model, readers: Collection[str]) -> Model:
    """The same posterior, in which each level is a latent of one entry under its own name.

    The model stays as it is if any other value would then leave its quadrature for Laplace's method.
    """
    moved = _moved(model)
    before, after = LogPosterior(model), LogPosterior(moved)
    added = {source.name for source in after.plan.sources} - {source.name for source in before.plan.sources}
    is_exact = not (after.corrects and added - {*readers, *(parameter.name for parameter in model.parameters)})
    return moved if is_exact and after.field else model


def _moved(model: Model) -> Model:
    """A level is a coefficient with a first guess. It moves if its prior is normal and no derived value needs it."""
    needed = {name for derived in model.derived for name in derived.inputs}
    levels = {
        p.name: _prior_table(p, p.prior, p.start)
        for p in model.parameters
        if p.kind == "coefficient" and isinstance(p.prior, GaussianPrior) and p.start is not None
        if p.name not in needed
    }
    tables = (_reading(table, set(levels)) for table in model.tables)
    parameters = tuple(p for p in model.parameters if p.name not in levels)
    return replace(model, parameters=parameters, tables=(*tables, *levels.values()))


def _prior_table(parameter: Parameter, prior: GaussianPrior, guess: float) -> Table:
    name, centring = parameter.name, parameter.centring
    design = -np.array([[*centring.values()]]) if centring else None
    law = Equation(
        f"{name}~prior",
        GaussianLikelihood(),
        name,
        design,
        tuple(centring),
        (),
        np.full(1, prior.mean),
        {"sigma": prior.sd},
    )
    return Table(name, 1, (law,), (Latent(name, np.full(1, guess), prior.sd),))


def _reading(table: Table, levels: set[str]) -> Table:
    """The table, reading these coefficients through links."""
    read = dict.fromkeys(name for equation in table.equations for name in equation.coefficients if name in levels)
    links = tuple(Link(name, name, np.zeros(table.rows, int)) for name in read)
    return replace(table, equations=tuple(_as_terms(e, levels) for e in table.equations), links=table.links + links)


def _as_terms(equation: Equation, levels: set[str]) -> Equation:
    if equation.design is None:
        return equation
    kept = [name not in levels for name in equation.coefficients]
    terms = (
        Term(1.0, (name,), column) for name, column in zip(equation.coefficients, equation.design.T) if name in levels
    )
    return replace(
        equation,
        design=equation.design[:, kept] if any(kept) else None,
        coefficients=tuple(name for name in equation.coefficients if name not in levels),
        terms=(*equation.terms, *terms),
    )
