"""Leave-one-out cross-validation of the outcome."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from mismeasure.analysis.assess.withholding import read_given_outcome, withhold
from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.inference import LogPosterior, smooth
from mismeasure.results.pointwise import Pointwise
from mismeasure.results.posterior import Posterior, infer
from mismeasure.results.sampling import affordable, batches, even_points
from mismeasure.study.study import Study

PARETO_LIMIT = 0.7
BUDGET = 4e7  # in units of `LogPosterior.cost`


@dataclass(frozen=True, eq=False, repr=False)
class Loo:
    """How well the model predicts each outcome from the other rows and that row's own readings.

    `pointwise` has a row for each outcome: `elpd` is the log of its predictive density, `p` how much higher that is
    with the row in the fit, and `pareto_k` the check on its importance weights. Rows that failed the check were
    `refitted`, or are `doubtful`. `scored` names what was predicted.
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


def pointwise_of(study: Study, posterior: Posterior) -> Pointwise:
    if study.survey:
        raise ModelError(
            "Leaving out one row says nothing under a survey design, whose rows are weighted and are not independent. "
            "Compare models by their design-based intervals, or fit without `design`."
        )
    resolution = posterior.target.resolution
    if posterior.target.field:  # true values that lay in the field have had no quadrature chosen for them
        target, (mean, root) = LogPosterior(study.model), posterior.approximation.moments()
        target.resolution = resolution
        if target.kinds != posterior.target.kinds:
            target.refine(mean[None], root)
        resolution = target.resolution
    return Pointwise(study.model, study.table.name, study.response.seen, partial(withhold, study), resolution)


def outcome_labels(study: Study) -> pd.Index:
    return study.rows.frame.labels[study.response.seen]


def leave_one_out(study: Study, posterior: Posterior, draws: int | None, refits: int) -> Loo:
    pointwise, count = pointwise_of(study, posterior), draws or affordable(posterior.target.cost, BUDGET, most=2048)
    logs = pointwise.interpolated(even_points(posterior, count))
    parts = [_importance(logs[:, rows]) for rows in batches(logs.shape[1], count, 250_000)]
    elpd, fitted, shape, share = np.concatenate(parts, axis=1)
    # The shape ignores scale, so among many rows some exceed the limit by chance with weights that hardly vary.
    doubtful = (shape > PARETO_LIMIT) & (share < 0.8)
    refitted = np.zeros(len(elpd), bool)
    refitted[np.argsort(np.where(doubtful, share, np.inf))[: min(refits, doubtful.sum())]] = True
    for row in np.flatnonzero(refitted):
        try:
            without = infer(withhold(study, np.arange(len(pointwise.seen)) == np.flatnonzero(pointwise.seen)[row]))
        except DataError:  # the other rows cannot be fitted without it
            refitted[row] = False
            continue
        elpd[row] = logsumexp(pointwise.interpolated(even_points(without, count))[:, row]) - np.log(count)
    columns = {"elpd": elpd, "p": fitted - elpd, "pareto_k": shape, "refitted": refitted}
    scored = (study.specification.formula.response.name, *(f"the readings of {x}" for x in read_given_outcome(study)))
    return Loo(pd.DataFrame(columns | {"doubtful": doubtful & ~refitted}, outcome_labels(study)), scored)


def _importance(logs: Array) -> Array:
    """For each row: the log of its mean density without it and with it, the Pareto shape, and the effective share."""
    log_ratios = np.array(-logs.T, float, order="C")
    log_ratios.sort()
    weights, shape = smooth(log_ratios)
    densities, peak = np.exp(log_ratios[:, :1] - log_ratios), -log_ratios[:, 0]
    left_out, kept = np.maximum((weights * densities).sum(1), 1e-300), densities.mean(1)
    return np.array([peak + np.log(left_out), peak + np.log(kept), shape, 1 / (len(logs) * (weights**2).sum(1))])
