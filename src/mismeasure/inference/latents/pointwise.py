"""The density of each row's outcome given all the other data and the parameters, with every latent integrated out."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import logsumexp

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import ConvergenceError, ModelError
from mismeasure.inference.coordinates import Coordinates
from mismeasure.inference.cox.baseline import BATCH_ENTRIES, FOR_LIKELIHOOD
from mismeasure.inference.latents.rowwise import draw_rows, groups_of
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.numerics import quadrature
from mismeasure.inference.numerics.batching import as_run, batches
from mismeasure.inference.units import evaluate
from mismeasure.inference.units.bound_model import BoundTable, bind
from mismeasure.inference.units.gaussian_conditioning import PreparedRows
from mismeasure.inference.units.partition import CHUNK_ROWS, lay_out
from mismeasure.inference.units.plan import Nest, Plan, make_plan
from mismeasure.inference.units.request import Request, Resolution
from mismeasure.model.description import Field, Latent, Model
from mismeasure.model.priors import LOG_TWO_PI

if TYPE_CHECKING:
    from mismeasure.inference.field.laplace import LaplaceField

SMALL_UNIT = 12  # rows; a larger cluster's values are close to Gaussian, and one pass for each row would be slow
MOST_PASSES = 100  # rows of a cluster that no Gaussian can stand for
STEP = 1e-3  # in posterior standard deviations, for a difference of scores
SLIGHT_SHARE = 0.02  # of the information on t: with no more in any row, three nodes err by the order of its cube


@dataclass(frozen=True, eq=False)
class LeftOutRows:
    """`withheld(chosen)` is the model without the chosen outcomes. The rows `seen` of `table` have one."""

    model: Model
    table: str
    seen: Array
    withheld: Callable[[Array], Model]
    resolution: Resolution

    def log_densities(self, points: Array, jumps_at: Callable[[Array], Array] | None = None) -> Array:
        """As (point, row), for the rows that are `seen`. `jumps_at` may supply a Cox baseline's modes at points."""
        into = np.zeros((len(points), len(self.seen)), np.float32 if len(points) * len(self.seen) > 1e7 else float)
        with np.errstate(all="ignore"):
            if baseline := self._target.baseline:
                for batch in batches(len(points), len(self.seen), BATCH_ENTRIES):
                    scalars = self._target.coordinates.values(points[batch])
                    log_jumps = jumps_at(points[batch]) if jumps_at else self._target.log_jumps(scalars)
                    self._fill(points[batch], baseline.extended(scalars, log_jumps), into[batch])
                    into[batch] += baseline.sets.at_events(log_jumps - baseline.sets.log_spacings)
            else:
                self._fill(points, self._target.scalars(points), into)
        into = into if self.seen.all() else into[:, self.seen]
        if not np.isfinite(into.sum(1)).all():
            raise ConvergenceError("The density of a left-out row could not be computed at a draw of the parameters.")
        return into

    @property
    def are_independent(self) -> bool:
        """Whether a row's density owes nothing to the other rows, given the parameters."""
        return not (self._target.baseline or any(table.links for table in self._target.plan.tables))

    def alone(self, points: Array, row: int) -> Array:
        """One column of `log_densities`, where the rows `are_independent`."""
        cavities, scalars, logs = self._cavities, self._target.scalars(points), []
        for table in (cavities.rows, cavities.bare):
            own = table.take(np.flatnonzero(table.origin[self.table] == np.flatnonzero(self.seen)[row]))
            ((_, group),) = groups_of(own, frozenset(), 1)
            logs.append(group.integrate(group.prepare(scalars), {}, (len(points), 1), self.request)[0][:, 0])
        return logs[0] - logs[1]

    @property
    def request(self) -> Request:
        """EP serves where bounded values would need Sobol nodes, as its error mostly cancels in a ratio."""
        return Request(self.resolution._replace(truncated=1))

    def draws(self, points: Array, repeats: int, rng: np.random.Generator) -> Iterator[tuple[Array, dict[str, Array]]]:
        """Each row's variables given all the data but its own outcome, a few points at a time: the position of each
        draw's point, and the variables as (draw, row of the table)."""
        table = next(table for table in self.model.tables if table.name == self.table)
        cavities, scalars = self._cavities, self._target.scalars(points)
        links = [(link, bound.name) for link, bound in zip(table.links, bind(table, cavities.coordinates).links)]
        order = np.argsort(cavities.rows.origin[self.table])
        for at, values in cavities.draws(points, scalars, repeats, rng):
            # A link from each row to a value of its own has been replaced by that value's name.
            values |= {link.name: values[name if name in values else link.source] for link, name in links}
            yield at, {name: drawn[:, order] for name, drawn in values.items()}

    @cached_property
    def _cavities(self) -> "_Cavities":
        return _Cavities(self)

    @cached_property
    def _target(self) -> LogPosterior:
        target = LogPosterior(self.model)
        target.resolution = self.resolution
        return target

    @cached_property
    def _fill(self) -> Callable[[Array, Array, Array], None]:
        target = self._target
        ranks = None if target.field else self._ranks(target)
        if ranks is None or ranks.max() >= (MOST_PASSES if target.plan.not_plain else SMALL_UNIT):
            for name in target.plan.not_plain:
                raise ModelError(
                    f"Rows share {name!r}, which is binary, a factor or censored. One can then be left out only if "
                    f"at most {MOST_PASSES} share a value, and no random effect joins those of different values."
                )
            return self._cavities.fill
        passes = [ranks == rank for rank in range(ranks.max() + 1)]
        return partial(self._exactly, target, [(LogPosterior(self.withheld(chosen)), chosen) for chosen in passes])

    def _ranks(self, target: LogPosterior) -> Array:
        """Each row's number among the seen rows of its unit, or -1."""
        unit, first = np.zeros(len(self.seen), int), 0
        for chunk in target.alone:
            for part in (part for part in chunk.parts if self.table in part.pattern.rows.origin):
                unit[part.pattern.rows.origin[self.table]] = first + part.unit.index
            first += chunk.size
        rows = np.flatnonzero(self.seen)
        rows = rows[np.argsort(unit[rows], kind="stable")]
        ranks = np.full(len(unit), -1)
        ranks[rows] = np.arange(len(rows)) - np.searchsorted(unit[rows], unit[rows])
        return ranks

    def _exactly(
        self, target: LogPosterior, passes: list[tuple[LogPosterior, Array]], _: Array, scalars: Array, into: Array
    ) -> None:
        """A unit's integral over its integral without the row. One pass leaves a row out of every unit at once."""
        self._add_units(target, scalars, self.seen, 1.0, into)
        for without, chosen in passes:
            self._add_units(without, scalars, chosen, -1.0, into)

    def _add_units(self, target: LogPosterior, scalars: Array, chosen: Array, sign: float, into: Array) -> None:
        for batch, chunk, log, _ in evaluate.run(target.alone, scalars, None, self.request):
            for part in (part for part in chunk.parts if self.table in part.pattern.rows.origin):
                rows = part.pattern.rows.origin[self.table]
                into[batch, as_run(rows)] += part.unit.gather(log) * (sign * chosen[rows])


class _Cavity(NamedTuple):
    """Each row's shared values are `means + t * direction`, with t ~ N(-slope / precision, 1 / precision) once the
    row is left out. Arrays end in (point, row). `prepared` has each group of rows ready for these points."""

    means: Mapping[str, Array]
    direction: Mapping[str, Array]
    slope: Array
    precision: Array
    prepared: list[list[PreparedRows]]


class _Cavities:
    """For rows that read a field or a large cluster.

    Given the parameters, the shared values are Gaussian about their mode. A row's outcome depends on them through one
    direction, t ~ N(0, 1), by a log density f(t) of slope g and curvature -h at zero. Dividing that quadratic out
    leaves the cavity t ~ N(-g / (1 - h), 1 / (1 - h)), over which exp(f) is averaged.
    """

    def __init__(self, left_out: LeftOutRows) -> None:
        self.left_out, self.coordinates = left_out, Coordinates(left_out.model)
        tables = make_plan(left_out.model, self.coordinates, "units").tables
        linked = {link.source for table in tables for link in table.links}
        sources: list[Latent | Field] = [*left_out.model.fields]
        sources += [latent for table in tables for latent in table.latents if latent.name in linked]
        _, chunks, sites = lay_out(Plan(tables, [Nest(table) for table in tables], sources))
        self.rows = self._own(tables)
        shared = [link.name for link in self.rows.links] + [v.name for v in self.rows.latents if v.name in linked]
        self.sites = {name: np.zeros(self.rows.size, int) for name in shared}
        scales: dict[str, float] = {}
        position = np.argsort(self.rows.origin[left_out.table])
        for part in (m for chunk in chunks for m in chunk.parts if left_out.table in m.pattern.rows.origin):
            scales |= part.pattern.scored
            for name, segments in part.sites.items():
                self.sites[name][position[part.pattern.rows.origin[left_out.table]]] = segments.index
        self.bare = self._own(make_plan(left_out.withheld(left_out.seen), self.coordinates, "units").tables)
        self.groups = [
            list(groups_of(rows, frozenset(self.sites), CHUNK_ROWS, scales)) for rows in (self.rows, self.bare)
        ]
        self._parts = sources, sites, chunks

    @cached_property
    def field(self) -> "LaplaceField":
        from mismeasure.inference.field.laplace import LaplaceField  # these bring in numba
        from mismeasure.inference.field.structure import FieldStructure

        sources, sites, chunks = self._parts
        return LaplaceField(FieldStructure(sources, sites, self.coordinates), chunks)

    def _own(self, tables: list[BoundTable]) -> BoundTable:
        return next(table for table in tables if self.left_out.table in table.origin)

    def fill(self, points: Array, scalars: Array, into: Array) -> None:
        into[:], origin = np.nan, self.rows.origin[self.left_out.table]
        for at, cavity in self._each(points, scalars):
            slope, precision = cavity.slope, cavity.precision
            is_slight = np.maximum(slope**2, np.abs(1 - precision)).max() < SLIGHT_SHARE
            nodes, log_weights = (values[:, None, None] for values in quadrature.line_rule(0 if is_slight else 2))
            along = [self._outcome(cavity.prepared, _moved(cavity.means, cavity.direction, t))[0] for t in nodes]
            law = 0.5 * (np.log(precision) - LOG_TWO_PI - precision * (nodes + slope / precision) ** 2)
            into[at[:, None], origin] = logsumexp(np.array(along) + law + log_weights, axis=0)

    def draws(
        self, points: Array, scalars: Array, repeats: int, rng: np.random.Generator
    ) -> Iterator[tuple[Array, dict[str, Array]]]:
        """The shared values from their cavity, and then the row's own given those and its measurements."""
        everywhere = np.arange(len(points))
        unlinked = ((everywhere[batch], None) for batch in batches(len(points), self.rows.size))
        for at, cavity in self._each(points, scalars) if self.sites else unlinked:
            for batch in batches(repeats, len(at) * self.rows.size):
                within, values = np.tile(np.arange(len(at)), len(range(repeats)[batch])), {}
                if cavity:
                    precision = cavity.precision[within]
                    t = (rng.standard_normal(precision.shape) * precision**0.5 - cavity.slope[within]) / precision
                    values = {
                        name: cavity.means[name][within] + t * cavity.direction[name][within] for name in self.sites
                    }
                own = {
                    v.name: np.empty((len(within), self.rows.size)) for v in self.rows.latents if v.name not in values
                }
                for rows, group in self.groups[1] if own else ():
                    given = {name: value[:, rows] for name, value in values.items()}
                    drawn = draw_rows(group, scalars[at[within]], given, self.left_out.resolution, lambda _: rng)
                    for name in own:
                        own[name][:, rows] = drawn[name]
                yield at[within], values | own

    def _each(self, points: Array, scalars: Array) -> Iterator[tuple[Array, _Cavity]]:
        structure, field = self.field.structure, self.field.fork()
        for batch in batches(len(points), self.rows.size):
            for at, modes in field.batches(points[batch], scalars[batch], self.left_out.request.resolution):
                centre, shifts = structure.at_sites(modes.field), field.covariance(modes).shifts
                means = {name: centre[:, index] for name, index in self.sites.items()}
                roots = {name: shifts[..., index] for name, index in self.sites.items()}
                yield batch.start + at, self._cavity(modes.scalars, means, roots)

    def _cavity(self, scalars: Array, means: Mapping[str, Array], roots: Mapping[str, Array]) -> _Cavity:
        """`roots` hold a square root of the covariance of each row's values, as (column, point, row)."""
        prepared = [[group.prepare(scalars) for _, group in groups] for groups in self.groups]
        scores = self._outcome(prepared, means, scored=True)[1]
        slopes = np.sum([root * scores[name] for name, root in roots.items()], axis=0)
        slope = np.sqrt((slopes**2).sum(0))
        direction = {name: (root * slopes).sum(0) / np.maximum(slope, 1e-300) for name, root in roots.items()}
        ahead = self._outcome(prepared, _moved(means, direction, STEP), scored=True)[1]
        change = np.sum([move * (ahead[name] - scores[name]) for name, move in direction.items()], axis=0)
        return _Cavity(means, direction, slope, np.maximum(1 + change / STEP, 1e-8), prepared)

    def _outcome(
        self, prepared: list[list[PreparedRows]], values: Mapping[str, Array], scored: bool = False
    ) -> tuple[Array, dict[str, Array]]:
        """The log density of each row's outcome given these shared values, and if `scored` its slopes in them."""
        logs, request = np.zeros(next(iter(values.values())).shape), replace(self.left_out.request, sites=scored)
        scores = {name: np.zeros(logs.shape) for name in values if scored}
        for sign, groups, readies in zip((1, -1), self.groups, prepared):
            for (rows, group), ready in zip(groups, readies):
                if group.equations or group.joint:
                    at = as_run(rows)
                    given = {name: value[:, at] for name, value in values.items()}
                    log, means = group.integrate(ready, given, (len(logs), len(rows)), request)
                    logs[:, at] += sign * log
                    for name, score in scores.items():
                        score[:, at] += sign * means.get(("variable", name), 0.0)
        return logs, scores


def _moved(means: Mapping[str, Array], direction: Mapping[str, Array], t: Numeric) -> dict[str, Array]:
    return {name: means[name] + t * move for name, move in direction.items()}


def unit_log_likelihoods(target: LogPosterior, scalars: Array, labels: Mapping[str, Array], count: int) -> Array:
    """The log integrals of a target with no field, as (point, label), summed by `labels[table][row]`.

    All the rows of a cluster must have one label. Each integral is multiplied by any sampling weight.
    """
    if not (baseline := target.baseline):
        return _summed_units(target, scalars, labels, count)
    log_jumps = target.log_jumps(scalars, FOR_LIKELIHOOD)
    logs = np.mean([_summed_units(target, at, labels, count) for at in baseline.at_nodes(scalars, log_jumps)], 0)
    events = baseline.sets.at_events(baseline.event_terms(log_jumps)) * baseline.weights
    return logs + [np.bincount(labels[baseline.table], one, count) for one in events]


def _summed_units(target: LogPosterior, scalars: Array, labels: Mapping[str, Array], count: int) -> Array:
    logs = np.zeros((len(scalars), count))
    with np.errstate(all="ignore"):
        for batch, chunk, log, _ in evaluate.run(target.alone, scalars, None, Request(target.resolution)):
            own = np.empty(chunk.size, int)
            for part in chunk.parts:
                table, rows = next(iter(part.pattern.rows.origin.items()))
                own[part.unit.index] = labels[table][rows]
            weighted = log if chunk.weights is None else log * chunk.weights
            logs[batch] += [np.bincount(own, one, count) for one in weighted]
    return logs
