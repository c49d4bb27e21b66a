"""A starting point for the optimiser: least squares on the guessed latent values, one equation after another."""

from collections.abc import Mapping

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.coordinates import Coordinates
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.units.bound_model import BoundEquation, BoundTable
from mismeasure.model.priors import GaussianPrior

ENOUGH_ROWS = 20_000


def starting_point(target: LogPosterior) -> tuple[Array, Array]:
    """A point, and a rough square root of the posterior covariance to scale the first differences."""
    coordinates = target.coordinates
    reported = np.array([float(p.prior_quantile(0.5)) if p.start is None else p.start for p in coordinates.free])
    start = _Start(coordinates, reported, np.array([p.start is not None for p in coordinates.free], bool))
    guesses = {v.name: v.guess for table in target.plan.tables for v in table.latents}
    scales = {v.name: v.scale for table in target.plan.tables for v in table.latents}
    scales |= {field.name: field.scale for field in target.model.fields}
    with np.errstate(all="ignore"):
        for table in target.plan.tables:
            for equation in (equation for equation in table.equations if equation.estimated):
                equation.likelihood.require_estimable(equation.columns["y"][equation.observed])
            thinning = max(table.size / ENOUGH_ROWS, 1.0)
            if table.size > ENOUGH_ROWS:
                table = table.take(np.sort(np.random.default_rng(0).choice(table.size, ENOUGH_ROWS, replace=False)))
            values = _guessed_values(table, guesses)
            own_scales = scales | {link.name: scales[link.source] for link in table.links}
            for equation in table.equations:
                start.fit(equation, values, own_scales, thinning)
    for field in target.model.fields:
        for column in (coordinates.column(scalar) for scalar in field.parameters):
            if column < coordinates.size and coordinates.free[column].kind == "sd":
                start.settle(column, 0.4 * field.scale)
    return coordinates.internal(start.reported), start.basis(max(table.size for table in target.plan.tables))


def _guessed_values(table: BoundTable, guesses: Mapping[str, Array]) -> dict[str, Array]:
    values = {
        v.name: v.guess if v.known is None else np.where(np.isnan(v.known), v.guess, v.known) for v in table.latents
    }
    for link in table.links:
        if link.source not in guesses:
            values[link.name] = np.zeros(table.size)
        else:
            values[link.name] = (
                guesses[link.source][link.index] if link.matrix is None else link.matrix @ guesses[link.source]
            )
    return values


class _Start:
    def __init__(self, coordinates: Coordinates, reported: Array, settled: Array) -> None:
        self.coordinates, self.reported, self.settled = coordinates, reported, settled
        self.information = np.zeros((coordinates.size, coordinates.size))

    def settle(self, column: int, value: float) -> None:
        """Take the first guess that is possible, kept within the bulk of a prior that is not Gaussian."""
        if column < self.coordinates.size and not self.settled[column] and np.isfinite(value):
            parameter = self.coordinates.free[column]
            if not isinstance(parameter.prior, GaussianPrior) and not parameter.centring:
                low, high = np.asarray(parameter.prior_quantile(np.array([1e-6, 1 - 1e-6])))
                value = min(max(value, low), high)
            if self.coordinates.low[column] < value < self.coordinates.high[column]:
                self.reported[column], self.settled[column] = value, True

    def fit(
        self, equation: BoundEquation, values: Mapping[str, Array], scales: Mapping[str, float], thinning: float
    ) -> None:
        """Each row stands for `thinning` rows of the data."""
        size, rows = self.coordinates.size, len(equation.observed)
        columns = equation.columns if equation.response is None else equation.columns | {"y": values[equation.response]}
        features = [*equation.design, *(np.broadcast_to(term.multiplier(values), rows) for term in equation.terms)]
        at = np.array([*equation.coefficients, *(-1 if t.column is None else t.column for t in equation.terms)], int)
        at, which = np.unique(at, return_inverse=True)
        design, offset = np.zeros((len(at), rows)), equation.offset
        for row, feature in zip(which, features):
            design[row] += feature
        if not equation.observed.all():
            if not equation.observed.any():
                return
            columns = {name: column[equation.observed] for name, column in columns.items()}
            design, offset = design[:, equation.observed], None if offset is None else offset[equation.observed]
        response, weight = equation.likelihood.working_response(columns)
        if offset is not None:
            response = response - offset
        current = np.append(self.coordinates.complete(self.reported[None])[0], 1.0)[at]
        is_free = (at >= 0) & (at < size)
        is_open = is_free & ~np.append(self.settled, True)[np.where(is_free, at, size)] & design.any(1)
        residuals = response - np.where(is_open, 0.0, current) @ design
        if is_open.any():
            has_level = equation.likelihood.has_level or "baseline" in equation.hyperparameters
            estimate, residuals = _least_squares(design[is_open], residuals, weight, has_level)
            for column, value in zip(at[is_open], estimate):
                self.settle(column, value)
        for column in at[is_free & ~design.any(1)]:
            self.settle(column, self.reported[column] or 0.5)  # zero is a saddle for a slope on a zero-mean effect
        weight = thinning * weight * self._hyperparameters(equation, columns, residuals, scales)
        free = at[is_free]
        np.add.at(self.information, (free[:, None], free), (design[is_free] * weight) @ design[is_free].T)
        for term in (term for term in equation.terms if term.varies and term.column in free):
            if not np.any(term.multiplier(values)):
                spread = term.multiplier({name: scales[name] for name in equation.variables})
                self.information[term.column, term.column] += 0.1 * weight.sum() * np.mean(np.square(spread))

    def _hyperparameters(
        self, equation: BoundEquation, columns: Mapping[str, Array], residuals: Array, scales: Mapping[str, float]
    ) -> float:
        """Settle the likelihood's own parameters, and return the precision that they give to a row of weight one."""
        guesses = equation.likelihood.start(columns, residuals) if equation.estimated else {}
        if "sigma" in guesses and equation.is_gaussian and equation.variables:
            # A guess that was made from this very equation leaves no residual.
            scale = scales[equation.response] if equation.response else np.std(columns["y"]) or 1.0
            scale *= np.sqrt(np.mean(columns["weight"]))
            guesses["sigma"] = guesses["sigma"] if guesses["sigma"] > 1e-3 * scale else 0.5 * scale
        for label, guess in guesses.items():
            for column, value in zip(equation.hyperparameters[label], np.atleast_1d(guess)):
                self.settle(column, value)
        if not equation.is_gaussian:
            return 1.0
        return float(self.coordinates.complete(self.reported[None])[0, equation.hyperparameters["sigma"][0]] ** -2)

    def basis(self, rows: int) -> Array:
        """A parameter whose information is unknown is given a little, and more in a large study."""
        stretch = self.coordinates.stretch(self.reported[None])[0][0]
        unscaled = np.diag(self.information) == 0
        bounded = self.coordinates.is_log | self.coordinates.is_logit
        information = self.information * np.outer(stretch, stretch) + self.coordinates.prior_precision()
        information += np.diag(np.where(unscaled | bounded, max(100.0, rows / 100), 0.0))
        scale = np.diag(information) ** -0.5
        values, vectors = np.linalg.eigh(information * np.outer(scale, scale))
        return scale[:, None] * vectors / np.sqrt(np.maximum(values, 1e-15))


def _least_squares(design: Array, response: Array, weight: Array, has_level: bool) -> tuple[Array, Array]:
    """Weighted estimates and residuals. If the likelihood `has_level` of its own, slopes ignore means."""
    centred = design - np.average(design, axis=1, weights=weight)[:, None] if has_level else design
    weighted = centred * weight
    gram = weighted @ centred.T
    scale = np.maximum(np.diag(gram), 1e-300) ** -0.5
    scaled = gram * np.outer(scale, scale) + 1e-13 * np.eye(len(gram))
    estimate = scale * np.linalg.solve(scaled, scale * (weighted @ response))
    return estimate, response - estimate @ design
