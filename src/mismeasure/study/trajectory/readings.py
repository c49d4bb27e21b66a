"""A marker's readings as a few equations in each person's row.

A person's readings depend on the parameters only through the path's distinct functions of time. Rotating the readings
onto those functions leaves one sufficient value for each, and a sum of squares that is pure error.
"""

from collections.abc import Iterator

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.description import Equation, Term
from mismeasure.model.likelihoods.base import Likelihood
from mismeasure.model.likelihoods.beyond_limit import BeyondLimit
from mismeasure.model.likelihoods.gaussian import GaussianLikelihood, ReplicatesLikelihood
from mismeasure.model.roles import Role
from mismeasure.study import limits
from mismeasure.study.covariates.observations import ABOVE
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.trajectory.path import Path
from mismeasure.study.trajectory.shapes import TimeFunction

EXPLAINED = 1e-9  # of a function's length over one person's visits: what rounding leaves once others span it
MOST_CENSORED = 128  # readings of one person, which no sufficient value replaces


def rotate(columns: Array, values: Array, person: Array, people: int) -> tuple[Array, Array, Array]:
    """Each person's QR decomposition, by Gram-Schmidt: R as (direction, column, person), Q'values with NaN in a
    direction that the person's visits do not have, and the sum of squares that is left."""
    rest, count = np.vstack([columns, values]), len(columns)
    triangle = np.zeros((count, count + 1, people))
    for k, column in enumerate(columns):
        length, whole = (np.sqrt(np.bincount(person, one * one, people)) for one in (rest[k], column))
        direction = rest[k] / np.where(length > EXPLAINED * whole, length, np.inf)[person]
        for j in range(k, count + 1):
            triangle[k, j] = np.bincount(person, direction * rest[j], people)
            rest[j] -= triangle[k, j, person] * direction
    is_there = np.array([triangle[k, k] > 0 for k in range(count)])
    return triangle[:, :-1], np.where(is_there, triangle[:, -1], np.nan), np.bincount(person, rest[-1] ** 2, people)


def spare_readings(path: Path) -> int:
    """How many readings the people have beyond those that their own coefficients could fit exactly."""
    visits = path.visits
    rotated = rotate(path.columns(visits.person, visits.time)[1], visits.value, visits.person, len(path.counts))[1]
    return len(visits.person) - int(np.count_nonzero(~np.isnan(rotated)))


def write_readings(builder: Builder, path: Path) -> None:
    with builder.writing(Role.READING, path.name):
        for equation in _sufficient(path):
            builder.add(builder.rows, equation)
    with builder.writing(Role.CENSORED, path.name):
        for equation in _censored(path):
            builder.add(builder.rows, equation)


def _equation(path: Path, name: str, likelihood: Likelihood, y: Array, fixed: Array, *terms: Term) -> Equation:
    used = np.flatnonzero(fixed.any(1))
    names, terms = tuple(path.fixed[j].coefficient for j in used), tuple(t for t in terms if np.any(t.weight))
    return Equation(name, likelihood, y, fixed[used].T, names, terms, hyperparameters={"sigma": path.error_sd})


def _sufficient(path: Path) -> Iterator[Equation]:
    """The constant comes first: everyone with a reading has that direction, so it carries the sum of squares."""
    people, exact = len(path.counts), path.visits.side == 0
    person, times = path.visits.person[exact], path.visits.time[exact]
    columns = np.array([TimeFunction(factors)(times) for factors in path.functions])
    triangle, rotated, scatter = rotate(columns, path.visits.value[exact], person, people)
    count = np.bincount(person, minlength=people) - (~np.isnan(rotated[1:])).sum(0)
    for k, (row, y) in enumerate(zip(triangle, rotated)):
        weights = dict(zip(path.functions, row))
        fixed = np.array([term.weight * weights[term.factors] for term in path.fixed])
        terms = [Term(1.0, (term.latent,), weights[term.factors]) for term in path.random]
        likelihood = GaussianLikelihood() if k else ReplicatesLikelihood(count=count, scatter=scatter)
        yield _equation(path, f"{path.name}~readings[{k}]", likelihood, y, fixed, *terms)


def _censored(path: Path) -> Iterator[Equation]:
    """The k-th equation has each person's k-th reading beyond a limit. A person's count is padded to a power of two, so
    that the people fall into few patterns."""
    visits, people = path.visits, len(path.counts)
    order = np.flatnonzero(visits.side)
    order = order[np.argsort(visits.person[order], kind="stable")]
    ranks = np.arange(len(order)) - np.searchsorted(visits.person[order], visits.person[order])
    counts = np.bincount(visits.person[order], minlength=people)
    limits.within(counts.max(), MOST_CENSORED, f"readings of {path.name!r} beyond a limit for one person")
    padded = (counts > 0) * 2 ** np.ceil(np.log2(np.maximum(counts, 1)))
    for rank in range(counts.max()):
        chosen = order[ranks == rank]
        who = visits.person[chosen]
        fixed, random = np.zeros((len(path.fixed), people)), np.zeros((len(path.random), people))
        fixed[:, who], random[:, who] = path.columns(who, visits.time[chosen])
        limit, side = np.where(padded > rank, 0.0, np.nan), np.zeros(people)
        limit[who], side[who] = visits.value[chosen], np.where(visits.side[chosen] == ABOVE, 1, -1)
        terms = [Term(1.0, (term.latent,), weight) for term, weight in zip(path.random, random)]
        yield _equation(path, f"{path.name}~censored[{rank}]", BeyondLimit(side), limit, fixed, *terms)
