"""A true variable that varies smoothly over space, so that readings in one place tell of its value in another."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.components.base import Component
from mismeasure.model.components.spatial.locations import Locations
from mismeasure.model.description import Scalar
from mismeasure.model.likelihoods import GaussianLikelihood
from mismeasure.study.checks.identification import Identification
from mismeasure.study.checks.known_errors import check_known_error, check_limits
from mismeasure.study.covariates.laws.base import Law
from mismeasure.study.covariates.part import Lines, StandIn
from mismeasure.study.covariates.starting_values import StartingValues
from mismeasure.study.covariates.variable import Sample, Variable, bring
from mismeasure.study.covariates.writer import SampleWriter
from mismeasure.study.data.frames import Frame
from mismeasure.study.formula.parser import Terms, names_in
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.default_priors import Scale
from mismeasure.study.predictor.regression import Naming, Regression, design_of, finite_matrix
from mismeasure.study.predictor.structured_effects import points_in, structured_terms

FIELD = "field"  # the name of the effect, as in x~range(field)
LEAST_PLACES = 5  # with a reading: a field has a level, an sd and a range, and the readings have an error
NO_SCATTER = 0.01  # of the readings' spread: the sd that stands for none, and adds 0.01% to the variance


@dataclass(frozen=True, eq=False)
class FieldLaw(Law):
    """x = the `given` terms + field(place) + local scatter, in the data's rows and the `external` ones alike.

    Scatter at a monitor looks just like the error of its reading. So it has an sd, x~sigma, only if the error's size
    is known apart from it or x~sigma is stated, and otherwise the true value is the smooth surface itself.
    """

    field: Component
    given: str | None = None

    @property
    def terms(self) -> str | None:
        return self.given

    @property
    def places(self) -> tuple[str, ...]:
        return self.field.columns(FIELD)

    def relate(self, builder: Builder, name: str, samples: tuple[Sample, ...]) -> tuple[Sample, ...]:
        """Give each of the data's rows the nearest reading, as its rough value."""
        read = builder.learn(("readings by place", name), lambda: self._readings_by_place(name, samples))
        main = samples[0]
        space, copies = self._place(main.units.frame)
        nearest = np.empty(len(space))
        for copy, rows in pd.Series(range(len(space))).groupby(copies).groups.items():
            known, values = read.get(copy, read[None])
            nearest[rows] = values[KDTree(known).query(space[rows])[1]]
        return replace(main, observed=replace(main.observed, assigned=nearest)), *samples[1:]

    def _place(self, frame: Frame) -> tuple[Array, Array]:
        """Each row's position in space, and its replicate and group as one label."""
        points, copies = points_in(frame, self.field, FIELD), np.full(frame.rows, "", object)
        for found in map(frame.categories, self.field.copy_columns(FIELD).values()):
            copies = copies + np.array([f"{level}," for level in (*found.levels, None)], object)[found.codes]
        return Locations(points, self.field.longitude).space, copies

    def _readings_by_place(self, name: str, samples: tuple[Sample, ...]) -> dict[Hashable, tuple[Array, Array]]:
        """The places that were read and their mean readings: in each copy, and under None in all together."""
        rough = StartingValues(0.0, 1.0, (0.0, 0.0), {}, False).rough
        parts = [(*self._place(one.units.frame), rough(one.observed)) for one in samples]
        space, copies, values = map(np.concatenate, zip(*parts))
        table = pd.DataFrame(space).assign(copy=copies, value=values).dropna()

        def means(rows: pd.DataFrame) -> tuple[Array, Array]:
            found = rows.groupby(list(range(space.shape[1])))["value"].mean()
            return found.index.to_frame().to_numpy(), found.to_numpy()

        read = {None: means(table)} | {copy: means(rows) for copy, rows in table.groupby("copy")}
        if (count := len(read[None][1])) < LEAST_PLACES:
            raise DataError(f"{name!r} was read at {count} places, and a field needs at least {LEAST_PLACES}.")
        return read

    def lines(self, builder: Builder, name: str) -> Lines:
        return {None: (0.0, 1.0)}

    def write(self, writer: SampleWriter) -> None:
        builder, table, variable = writer.builder, writer.table, writer.variable
        naming, scale = Naming(variable.name), Scale(variable.starting.centre, variable.starting.scale)
        if writer.given.groups:
            raise ModelError(f"{variable.name!r} has a field, so its `given` terms cannot hold a random effect.")
        if writer.is_main:
            bring(table, writer.given.covariates, writer.variables)
        else:
            _require_terms(writer)
        design = design_of(builder, table, naming.owner, writer.given.fixed)
        regression = Regression(builder, table, design, naming, finite_matrix(design, table))
        if writer.is_main:
            remedy = "Choose the terms of its exposure model with `given`."
            regression.declare(scale, writer.sample.observed.is_informed, f"in the model of {naming.owner!r}", remedy)
        scatter = self._scatter(writer, naming("sigma"), scale.unit)
        others = [sample.units.frame for sample in variable.samples[1:]]
        field = structured_terms(builder, table, {FIELD: self.field}, naming, scale.unit, others)
        writer.add_latent(writer.read, writer.sample.observed.known)
        name = Naming(writer.sample.latent)("exposure")
        writer.add(regression.predictor().plus(field).equation(name, GaussianLikelihood(), writer.read, sigma=scatter))

    @staticmethod
    def _scatter(writer: SampleWriter, name: str, unit: float) -> Scalar:
        builder, variable = writer.builder, writer.variable

        def is_identified() -> bool:
            is_known = builder.setting(f"{variable.name}~error_sd", variable.error.sd) is not None
            observed = [sample.observed for sample in variable.samples]
            is_checked = any((one.counts + ~np.isnan(one.known) > 1).any() for one in observed)
            return is_known or is_checked or builder.setting(name) is not None

        if not builder.learn(("scatters", name), is_identified):
            return NO_SCATTER * unit
        if builder.is_first(name):
            builder.spread(name, unit)
        return NO_SCATTER * unit if builder.is_zero(name) else name

    def check(self, identification: Identification, variable: Variable) -> None:
        """The readings' own checks look at the data's rows, which here may hold none."""
        if len(variable.samples) > 1:
            monitors = replace(variable, samples=variable.samples[::-1])
            check_known_error(identification, monitors, 0)
            check_limits(identification, monitors)

    def stand_in(self, variable: Variable) -> StandIn:
        return StandIn(variable.observed.assigned, "the nearest reading")

    def describe(self, variable: Variable) -> str:
        return f"{variable.name} is a field over {' and '.join(self.field.key_columns(FIELD))}"

    def default_terms(self, terms: Terms, variable: Variable) -> Terms:
        """Those that are known wherever there are readings."""
        frames = [sample.units.frame for sample in variable.samples[1:]]
        return Terms(tuple(t for t in terms.fixed if all(_is_filled(f, name) for f in frames for name in names_in(t))))


def _is_filled(frame: Frame, name: str) -> bool:
    return name in frame and not frame.empty(name).any() and len(frame.categories(name).levels) > 1


def _require_terms(writer: SampleWriter) -> None:
    for name in writer.given.covariates:
        if name in writer.variables or not _is_filled(writer.table.frame, name):
            raise DataError(
                f"{writer.variable.name!r} is given {name!r}, which must then be exact, complete and not constant in "
                "its `external` table too."
            )
