"""Levels and intercepts in the field, for a calibration with random readers.

The readings tell only the sum of a level and its readers' mean effect, so the level's spread follows the readers' sd.
Among the parameters the two make a funnel, which only long sampling can explore. In the field, a level is integrated
out together with the readers.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from mismeasure.inference import LogPosterior
from mismeasure.model.description import Equation, Field, Link, Model, Table, Term
from mismeasure.model.likelihoods import GaussianLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import GaussianPrior


def with_latent_levels(model: Model, readers: Collection[str]) -> Model:
    """The same posterior, in which each set of `readers` is a field, and so is each level's departure from its `start`.

    The model stays as it is if its subjects would then leave their quadrature for Laplace's method.
    """
    moved = _moved(model, readers)
    before, after = LogPosterior(model), LogPosterior(moved)
    added = {source.name for source in after.plan.sources} - {source.name for source in before.plan.sources}
    return model if after.corrects and added - {field.name for field in moved.fields} else moved


def _moved(model: Model, readers: Collection[str]) -> Model:
    """A level is a coefficient with a first guess. It moves if its prior is normal and no derived value needs it."""
    needed = {name for derived in model.derived for name in derived.inputs}
    tables = [table for table in model.tables if table.name not in readers]
    fields = [_of_readers(table) for table in model.tables if table.name in readers]
    starts = {}
    for p in (p for p in model.parameters if p.kind == "coefficient" and p.name not in needed):
        if isinstance(p.prior, GaussianPrior) and p.start is not None:
            starts[p.name] = p.start
            tables.append(_prior_table(p, p.prior))
            fields.append(
                Field(p.name, (sparse.eye_array(1),), (), lambda: (0.0,), lambda: 0.0, flat=1, scale=p.prior.sd)
            )
    parameters = tuple(p for p in model.parameters if p.name not in starts)
    return replace(model, parameters=parameters, tables=tuple(_linked(t, starts) for t in tables), fields=tuple(fields))


def _of_readers(effects: Table) -> Field:
    (law,), (latent,), size = effects.equations, effects.latents, effects.rows
    sd, identity = str(law.hyperparameters["sigma"]), sparse.eye_array(size)
    return Field(
        latent.name, (identity,), (sd,), lambda s: (s**-2.0,), lambda s: -2 * size * np.log(s), scale=latent.scale
    )


def _prior_table(parameter: Parameter, prior: GaussianPrior) -> Table:
    """The prior's mean, as one reading of the centred level."""
    name, weights = f"{parameter.name}~prior", {parameter.name: 1.0, **parameter.centring}
    parts = np.full(1, prior.mean), np.array([[*weights.values()]]), tuple(weights)
    return Table(name, 1, (Equation(name, GaussianLikelihood(), *parts, hyperparameters={"sigma": prior.sd}),))


def _linked(table: Table, starts: Mapping[str, float]) -> Table:
    """The table, reading these coefficients from the field."""
    read = dict.fromkeys(name for equation in table.equations for name in equation.coefficients if name in starts)
    links = tuple(Link(name, name, np.zeros(table.rows, int)) for name in read)
    return replace(table, equations=tuple(_as_terms(e, starts) for e in table.equations), links=table.links + links)


def _as_terms(equation: Equation, starts: Mapping[str, float]) -> Equation:
    if equation.design is None:
        return equation
    names, design = equation.coefficients, equation.design
    kept = [name not in starts for name in names]
    return replace(
        equation,
        design=design[:, kept] if any(kept) else None,
        coefficients=tuple(name for name in names if name not in starts),
        terms=(
            *equation.terms,
            *(Term(1.0, (name,), column) for name, column in zip(names, design.T) if name in starts),
        ),
        offset=design @ [starts.get(name, 0.0) for name in names]
        + (0.0 if equation.offset is None else equation.offset),
    )
