"""A joint model: the markers' paths, and the hazards that follow them, all in the people's own rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.model.description import Latent
from mismeasure.model.likelihoods.hazards import HazardsLikelihood
from mismeasure.model.roles import Role
from mismeasure.study import limits
from mismeasure.study.data.frames import Frame
from mismeasure.study.data.missing_codes import refuse_codes
from mismeasure.study.families.response import Response
from mismeasure.study.formula.expressions import Call
from mismeasure.study.predictor.builder import Builder, RandomEffect
from mismeasure.study.spec.specification import Specification
from mismeasure.study.trajectory.hazard import Feature, Hazard, event_times
from mismeasure.study.trajectory.law import VALUE, features
from mismeasure.study.trajectory.path import Path, read_path
from mismeasure.study.trajectory.readings import spare_readings, write_readings
from mismeasure.study.trajectory.roles import path_terms
from mismeasure.study.trajectory.rough_fit import RoughFit, rough_fit
from mismeasure.study.trajectory.shapes import TimeBasis, learn_basis
from mismeasure.study.trajectory.vine import Vine
from mismeasure.study.trajectory.visits import check_clocks, check_constant

MOST_COEFFICIENTS = 12  # random ones, over all markers: 66 correlations


@dataclass(frozen=True, eq=False)
class Joint:
    """`hazards` has the outcome's first, and then that of each competing cause."""

    paths: Mapping[str, Path]
    vines: tuple[Vine, ...]
    hazards: tuple[Hazard, ...]
    basis: TimeBasis

    @property
    def by(self) -> str:
        return self.vines[0].by

    def check(self, specification: Specification, tables: Mapping[str, Frame], stated: Collection[str]) -> None:
        """Refuse codes for missing readings, covariates that change, and an error that nothing measures."""
        for name, path in self.paths.items():
            table, (measured,) = tables[name], path.error.options["measured"]
            refuse_codes(table, measured, table.numeric[measured], specification.allow_values, True)
            for column in set(path.terms.covariates) - {path.error.options["time"]}:
                check_constant(name, column, table, self.by)
            if path.error_sd not in stated and not spare_readings(path):
                raise ModelError(
                    f"{path.error_sd!r} cannot be estimated, as nobody has more readings than their own terms can fit "
                    "exactly. Give `sd`, or remove a random term from `given`."
                )


class JointWriter:
    """Reads the paths, so that the outcome can be written in terms of them, and then `finish`es the model."""

    def __init__(self, builder: Builder, specification: Specification, response: Response, source: Frame) -> None:
        self.builder, self.response, self.paths = builder, response, dict[str, Path]()
        for name, error in specification.trajectories.items():
            self.paths[name] = path = read_path(builder, name, error, path_terms(specification, error), source)
            if response.seen.any() and not builder.is_replay:
                check_clocks(path.visits, response, error.options["time"], str(error.by))
        count = sum(len(path.random) for path in self.paths.values())
        limits.within(count, MOST_COEFFICIENTS, "random coefficients in the paths")
        self._rough = {} if builder.is_replay else {name: rough_fit(path) for name, path in self.paths.items()}
        self._span = builder.learn("span", lambda: float(np.max(response.y[response.seen], initial=0.0)) or 1.0)
        self.features = {
            variable: Feature(path, kind)
            for name, path in self.paths.items()
            for variable, kind in features(name, path.error).items()
            if variable in specification.formula.terms.covariates
        }
        for variable, feature in self.features.items():
            self._place(variable, feature)

    def _place(self, variable: str, feature: Feature) -> None:
        """Let the formula refer to it. Its rough values are those at each person's exit."""
        table, (path, kind) = self.builder.rows, feature
        values, is_log = np.zeros(table.rows), path.error.is_log and kind == VALUE
        if rough := self._rough.get(path.name):
            times = np.where(self.response.seen, self.response.y, self._span)
            fixed, random = path.columns(np.arange(table.rows), times, kind, self._span)
            values = rough.coefficients @ fixed + (rough.effects * random).sum(0)
            if np.ptp(values) <= 1e-7 * np.abs(values).max():
                raise ModelError(f"{variable} is the same for everyone. Give {path.name!r} a random term in time.")
        table.true[variable] = Call(np.exp, (variable,)) if is_log else variable
        table.scope.values[variable] = np.exp(values) if is_log else values
        table.scope.informed[variable] = np.ones(table.rows, bool)

    def finish(self) -> Joint:
        builder, table, response = self.builder, self.builder.rows, self.response
        own = {
            name: builder.parameters.pop(name) for name, p in list(builder.parameters.items()) if p.owner in self.paths
        }
        builder.parameters.update(own)  # so that the outcome's come first
        timed = [equation for equation in table.equations if isinstance(equation.likelihood, HazardsLikelihood)]
        events = builder.learn("event times", lambda: [event_times(equation) for equation in timed])
        hazards = tuple(Hazard(one, self.features, self._span, own) for one, own in zip(timed, events))
        shapes = [shape for is_random in (True, False) for hazard in hazards for shape in hazard.shapes(is_random)]
        basis = builder.learn(
            "time basis", lambda: learn_basis(shapes, response.entry[response.seen].min(), self._span)
        )
        table.equations = [one for h in hazards for one in h.equations(basis, np.asarray(h.equation.response))]
        for hazard in hazards:
            builder.derived.append(hazard.products())
            for term in hazard.equation.terms:
                _start(builder, str(term.coefficient), 0.0)
        for path in self.paths.values():
            self._write_path(path, self._rough.get(path.name))
        return Joint(self.paths, self._write_laws(), hazards, basis)

    def _write_path(self, path: Path, rough: RoughFit | None) -> None:
        builder, rows = self.builder, self.builder.rows.rows
        ids = builder.frame.categories(str(path.error.by))
        for k, term in enumerate(path.random):
            builder.rows.latents.append(Latent(term.latent, rough.effects[k] if rough else np.zeros(rows), term.scale))
            builder.effects[f"{path.name}~{term.key}"] = RandomEffect(ids.levels, term.latent, np.argsort(ids.codes))
        write_readings(builder, path)
        if rough:
            names = [path.error_sd, *(term.coefficient for term in path.fixed)]
            for name, value in zip(names, [rough.error_sd, *rough.coefficients]):
                _start(builder, name, value)

    def _write_laws(self) -> tuple[Vine, ...]:
        terms = [term for path in self.paths.values() for term in path.random]
        by, covariance, vines = str(next(iter(self.paths.values())).error.by), self._rough_covariance(), []
        for block in dict.fromkeys(term.block for term in terms):
            own = [k for k, term in enumerate(terms) if term.block == block]
            vines.append(Vine(tuple(terms[k] for k in own), by))
            with self.builder.writing(Role.EFFECT):
                vines[-1].write(self.builder, None if covariance is None else covariance[np.ix_(own, own)])
        return tuple(vines)

    def _rough_covariance(self) -> Array | None:
        if not self._rough:
            return None
        effects = np.vstack([rough.effects for rough in self._rough.values()])
        return effects @ effects.T / effects.shape[1] + block_diag(*(rough.doubt for rough in self._rough.values()))


def _start(builder: Builder, name: str, value: float) -> None:
    parameter = builder.parameters[name]
    if parameter.is_free and parameter.bounds[0] < value < parameter.bounds[1]:
        builder.start(name, value)
