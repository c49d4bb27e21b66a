"""Leave-one-out cross-validation of the outcome."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp, ndtr

from mismeasure.analysis.latent.contents import Contents, OutcomeRows
from mismeasure.analysis.predict.forecast import bound_everywhere
from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.inference import LogPosterior, predictor, smooth
from mismeasure.model.description import Model
from mismeasure.model.likelihoods import BinomialLikelihood, GaussianLikelihood
from mismeasure.model.likelihoods.base import IncompleteLikelihoodError, Likelihood, State
from mismeasure.results.pointwise import Pointwise
from mismeasure.results.posterior import Posterior, infer
from mismeasure.results.sampling import affordable, batches, even_points

PARETO_LIMIT = 0.7
BUDGET = 4e7  # in units of `LogPosterior.cost`
PIT_DRAWS, PIT_BUDGET = 16_384, 2e7  # simulated outcomes that a PIT is worth: in each row, and at most in all
PILOT = 16  # points at which to see how many simulated outcomes a draw is worth; the rows' number makes up for so few


@dataclass(frozen=True, eq=False, repr=False)
class Loo:
    """How well the model predicts each outcome from the other rows and that row's own readings.

    `pointwise` has a row for each outcome: `elpd` is the log of its predictive density, `p` how much higher that is
    with the row in the fit, and `pareto_k` the check on its importance weights. Rows that failed the check were
    `refitted`, or are `doubtful`. `cpo` is the predictive density itself, and `pit` the predictive probability of an
    outcome no greater than the row's. `scored` names what was predicted.
    """

    pointwise: pd.DataFrame
    scored: tuple[str, ...]

    @property
    def elpd(self) -> float:
        """The sum of the log predictive densities. Higher is better."""
        return float(self.pointwise["elpd"].sum())

    @property
    def se(self) -> float:
        return _error_of_sum(self.pointwise["elpd"].to_numpy())

    @property
    def p(self) -> float:
        """The effective number of parameters, not counting the latent values."""
        return float(self.pointwise["p"].sum())

    def difference(self, other: "Loo") -> pd.Series:
        """This model's `elpd` less the other's, and the standard error of that from the paired rows."""
        if self.scored != other.scored or not self.pointwise.index.equals(other.pointwise.index):
            raise ModelError("Two models can be compared only if they predict the same things in the same rows.")
        gains = self.pointwise["elpd"].to_numpy() - other.pointwise["elpd"].to_numpy()
        return pd.Series({"elpd": gains.sum(), "se": _error_of_sum(gains)})

    def __repr__(self) -> str:
        refitted, doubtful = self.pointwise[["refitted", "doubtful"]].sum()
        lines = [
            f"Leave-one-out prediction of {' and '.join(self.scored)} in {len(self.pointwise):,} rows",
            f"  elpd {self.elpd:.1f} (se {self.se:.1f}); higher is better",
            f"  effective parameters {self.p:.1f}",
            *[f"  influential rows that were refitted: {refitted:,}"] * bool(refitted),
            *[f"  influential rows that are unverified: {doubtful:,}; raise `refits`"] * bool(doubtful),
        ]
        return "\n".join(lines)


def _error_of_sum(values: Array) -> float:
    return float(np.sqrt(len(values)) * values.std())


def pointwise_of(outcome: OutcomeRows, posterior: Posterior) -> Pointwise:
    if outcome.is_surveyed:
        raise ModelError(
            "Leaving out one row says nothing under a survey design, whose rows are weighted and are not independent. "
            "Compare models by their design-based intervals, or fit without `design`."
        )
    resolution = posterior.target.resolution
    if posterior.target.field:  # true values that lay in the field have had no quadrature chosen for them
        target, (mean, root) = LogPosterior(posterior.model), posterior.approximation.moments()
        target.resolution = resolution
        if target.kinds != posterior.target.kinds:
            target.refine(mean[None], root)
        resolution = target.resolution
    return Pointwise(posterior.model, outcome.table.name, outcome.seen, outcome.withheld, resolution)


def leave_one_out(contents: Contents, posterior: Posterior, draws: int | None, refits: int) -> Loo:
    count, tables = draws or affordable(posterior.target.cost, BUDGET, most=2048), []
    for outcome in contents.outcomes:
        tables.append(_of_outcome(outcome, posterior, count, refits))
        refits -= int(tables[-1]["refitted"].sum())
    return Loo(contents.joined(tables), tuple(name for outcome in contents.outcomes for name in outcome.scored))


def _of_outcome(outcome: OutcomeRows, posterior: Posterior, count: int, refits: int) -> pd.DataFrame:
    pointwise, points = pointwise_of(outcome, posterior), even_points(posterior, count)
    logs, rows = pointwise.interpolated(points), np.flatnonzero(outcome.seen)

    def without(number: int) -> Model:
        return outcome.withheld(np.arange(len(outcome.seen)) == rows[number])

    table = cross_validate(logs, pointwise.of_row, without, refits).set_axis(outcome.seen_labels)
    return table.assign(cpo=np.exp(table["elpd"].to_numpy()), pit=_pit(outcome, pointwise, posterior, points, logs))


def cross_validate(
    logs: Array, log_density: Callable[[Array, int], Array], without: Callable[[int], Model], refits: int
) -> pd.DataFrame:
    """`logs` are the cases' log densities at even points of the posterior, as (point, case). `log_density(points, k)`
    is the k-th case's at other points, and `without(k)` the model that lacks it."""
    count = len(logs)
    parts = [_importance(logs[:, rows]) for rows in batches(logs.shape[1], count, 250_000)]
    elpd, fitted, shape, share = np.concatenate(parts, axis=1)
    # The shape ignores scale, so among many rows some exceed the limit by chance with weights that hardly vary.
    doubtful = (shape > PARETO_LIMIT) & (share < 0.8)
    refitted = np.zeros(len(elpd), bool)
    refitted[np.argsort(np.where(doubtful, share, np.inf))[: min(refits, doubtful.sum())]] = True
    for row in np.flatnonzero(refitted):
        try:
            again = infer(without(int(row)))
        except DataError:  # the other rows cannot be fitted without it
            refitted[row] = False
            continue
        elpd[row] = logsumexp(log_density(even_points(again, count), int(row))) - np.log(count)
    columns = {"elpd": elpd, "p": fitted - elpd, "pareto_k": shape, "refitted": refitted}
    return pd.DataFrame(columns | {"doubtful": doubtful & ~refitted})


def _pit(outcome: OutcomeRows, pointwise: Pointwise, posterior: Posterior, points: Array, logs: Array) -> Array:
    """The chance of an outcome no greater than the row's, averaged over draws made without it. Weights of one over its
    density take the row out of the parameters' posterior too. NaN where there is no one number to compare."""
    rows, coordinates = np.flatnonzero(outcome.seen), posterior.target.coordinates
    is_one_number = not isinstance(outcome.equation.response, str) and len(outcome.scored) == 1
    if not is_one_number or posterior.target.baseline or posterior.target.plan.not_plain:
        return np.full(len(rows), np.nan)
    equation = bound_everywhere(outcome.equation, outcome.table.rows, coordinates).take(rows)
    scalars, rng = coordinates.values(points), np.random.default_rng(0)

    def chances(count: int, repeats: int) -> Iterator[tuple[Array, Array]]:
        for at, values in pointwise.draws(points[:count], repeats, rng):
            eta, state = predictor(equation, scalars[at], {name: drawn[:, rows] for name, drawn in values.items()})
            yield at, _chance_up_to(outcome.recorded[rows], equation.likelihood, eta, state, rng)

    try:
        pilot = np.concatenate([chance for _, chance in chances(PILOT, 1)])
    except IncompleteLikelihoodError:
        return np.full(len(rows), np.nan)
    noise = pilot.var(0).sum() / max((pilot.mean(0) * (1 - pilot.mean(0))).sum(), 1e-300)  # one for simulated outcomes
    wanted = affordable(outcome.table.rows, PIT_BUDGET, most=PIT_DRAWS)
    count = min(len(points), affordable(1, max(noise * wanted, 1)), affordable(posterior.target.cost, BUDGET / 8))
    weights, (below, total) = np.exp(logs[:count].min(0) - logs[:count]), np.zeros((2, len(rows)))
    for at, chance in chances(count, max(math.ceil(noise * wanted / count), 1)):
        below += (weights[at] * chance).sum(0)
        total += weights[at].sum(0)
    return below / total


def _chance_up_to(y: Array, likelihood: Likelihood, eta: Array, state: State, rng: np.random.Generator) -> Array:
    """The distribution function where that is cheap, and elsewhere whether a simulated outcome is at most y."""
    if type(likelihood) is GaussianLikelihood:
        return ndtr((y - eta) * np.sqrt(state["precision"]))
    if type(likelihood) is BinomialLikelihood and (state["trials"] == 1).all():
        return np.maximum(expit(-eta), y)
    return (likelihood.simulate(eta, state, rng) <= y).astype(float)


def _importance(logs: Array) -> Array:
    """For each row: the log of its mean density without it and with it, the Pareto shape, and the effective share."""
    log_ratios = np.array(-logs.T, float, order="C")
    log_ratios.sort()
    weights, shape = smooth(log_ratios)
    densities, peak = np.exp(log_ratios[:, :1] - log_ratios), -log_ratios[:, 0]
    left_out, kept = np.maximum((weights * densities).sum(1), 1e-300), densities.mean(1)
    return np.array([peak + np.log(left_out), peak + np.log(kept), shape, 1 / (len(logs) * (weights**2).sum(1))])
