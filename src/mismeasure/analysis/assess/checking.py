"""Checks on a fit: its integration, its exposure and error models, and its debt to the priors."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtr

from mismeasure.analysis.assess.differential import differential_misclassification
from mismeasure.analysis.assess.meshes import mesh_findings
from mismeasure.analysis.assess.proportionality import proportional_hazards
from mismeasure.arrays import Array
from mismeasure.estimators.two_stage.selection import chosen_on_outcome
from mismeasure.inference import Coordinates, bind_equation, predictor
from mismeasure.model.description import Equation, Table
from mismeasure.model.priors import Prior
from mismeasure.model.roles import Role
from mismeasure.presentation.checks import NOTE, OK, SIGNIFICANT, WARNING, Checks, Finding
from mismeasure.randomness import own_stream
from mismeasure.results.posterior import Posterior
from mismeasure.results.sampling import affordable, even_points, joint_latents
from mismeasure.study.covariates.variable import Sample, Variable
from mismeasure.study.study import Study

LARGE_SKEW, LARGE_KURTOSIS, LARGE_CORRELATION, LARGE_SHIFT = 0.4, 1.0, 0.1, 0.1
LARGE_SHARE, LARGE_PULL = 0.25, 0.5
BOUNDING_SHARE = 0.4  # under separation the share is about one, however many rows there are
LEAST_UNITS = 20
RULES = {
    "expansion": "an expansion about the mode",
    "grid": "a grid",
    "ccd": "a central composite design",
    "eb": "holding the hyperparameters at their mode, which ignores their uncertainty",
    "variational": "independent components fitted to its gradient",
    "importance": "importance sampling",
    "chains": "Markov chains",
    "none": "quadrature alone, as every parameter is fixed",
}


def check(study: Study, posterior: Posterior, written: Study, reported: Posterior) -> Checks:
    """The model of all the data may be wider than the one that was `written`, whose priors alone a user can choose."""
    findings, residuals, replicates = [_integration(posterior.record)], {}, {}
    for name, judged, fitted, standard in _exposure_residuals(study, posterior):
        residuals[name] = pd.DataFrame({"fitted": fitted[0], "residual": standard[0]})
        findings.append(_normality(study, study.variables[name], judged, standard))
    for name, variable in study.variables.items():
        pairs = pd.concat([_pairs(study, sample) for sample in variable.samples], ignore_index=True)
        if not variable.levels and len(pairs) >= LEAST_UNITS:
            findings += _agreement(study, variable, pairs)
            replicates[name] = pairs[["level", "difference"]]
    findings += differential_misclassification(study, posterior)
    findings += proportional_hazards(study, posterior)
    findings += mesh_findings(study, posterior)
    priors = _prior_influence(reported)
    return Checks((*findings, *_prior_findings(written, priors)), residuals, replicates, priors)


def _integration(record: Mapping) -> Finding:
    text = f"The posterior was integrated by {RULES.get(record['rule'], record['rule'])}"
    if "modes" in record:
        text = f"The posterior has {record['modes']} separate modes, which its means and sds blend: see its marginals"
    elif "effective" in record:
        text += f", with {record['draws']:,} draws worth {record['effective']:,.0f} independent ones"
    if record["verified"] and record["rule"] != "eb":
        return Finding("Integration", OK, f"{text}. Its checks passed.")
    worst = f", above all that of {record['most_strained']}" if "most_strained" in record else ""
    return Finding("Integration", WARNING, f"{text}. The intervals are unverified{worst}.")


def _exposure_residuals(study: Study, posterior: Posterior) -> Iterator[tuple[str, Array, Array, Array]]:
    """The units to judge, and their fitted values and residuals as (draw, unit). At a joint draw, the model makes the
    residuals standard normal: in the units that were measured, or in all if the outcome had a say in that."""
    names = [name for name in study.given if not study.variables[name].levels]
    if not names:
        return
    points = even_points(posterior, affordable(posterior.target.cost, 1e6, 2, 16))
    every = [v.name for table in study.model.tables for v in table.latents] + [f.name for f in study.model.fields]
    drawn = joint_latents(posterior.target, points, every, own_stream())
    for name in names:
        variable = study.variables[name]
        table, informed = study.table_of(variable.units), variable.observed.is_informed
        values = drawn | {link.name: drawn[link.source][:, link.index] for link in table.links}
        fitted, standard = _Residuals(posterior, points, table, values).of(variable)
        if informed.sum() >= LEAST_UNITS and _has_spread(variable, study):
            is_chosen = not informed.all() and chosen_on_outcome(study, variable.units.codes, [name])
            judged = informed | bool(is_chosen)
            yield name, judged, fitted[:, judged], standard[:, judged]


def _has_spread(variable: Variable, study: Study) -> bool:
    """A Berkson error is seen only through exact values, without which its residuals would echo the model."""
    return not variable.error.law.assigned or (~np.isnan(variable.observed.exact)).sum() >= LEAST_UNITS


class _Residuals:
    def __init__(self, posterior: Posterior, points: Array, table: Table, values: Mapping[str, Array]) -> None:
        self.coordinates, self.points, self.table, self.values = Coordinates(posterior.model), points, table, values

    def _parts(self, equation: Equation) -> tuple[Array, Array, Array]:
        """A Gaussian equation's predictor, residual and variance."""
        bound = bind_equation(equation, self.table.rows, self.coordinates)
        eta, state = predictor(bound, self.coordinates.values(self.points), self.values)
        response = self.values[equation.response] if isinstance(equation.response, str) else equation.response
        return eta, response - eta, 1 / state["precision"] + np.zeros_like(eta)

    def of(self, variable: Variable) -> tuple[Array, Array]:
        """Where there are readings the residual is theirs, since a drawn value is partly normal by construction."""
        equations = [equation for equation in self.table.equations if equation.owner == variable.name]
        law = next(e for e in equations if e.role in (Role.EXPOSURE, Role.BERKSON))
        fitted, residual, variance = self._parts(law)
        readings = variable.observed.readings
        unused = np.isnan(variable.observed.exact) & (readings.total(readings.censored, self.table.rows) == 0)
        for equation in (e for e in equations if e.role == Role.READING and e.likelihood.is_gaussian):
            _, error, error_variance = self._parts(equation)
            chosen = unused & ~np.isnan(error[0])
            residual[:, chosen] += error[:, chosen]
            variance[:, chosen] += error_variance[:, chosen]
            unused &= ~chosen
        return fitted, residual / np.sqrt(variance)


def _sampling(study: Study, sample: Sample) -> pd.DataFrame:
    """Each unit's weight and cluster. With no survey, it counts once and stands alone."""
    table = study.table_of(sample.units)
    if study.survey is None:
        return pd.DataFrame({"weight": 1.0, "cluster": np.arange(table.rows)})
    return pd.DataFrame({"weight": table.weights, "cluster": study.survey.clusters_of(study.model).labels[table.name]})


def _is_significant(study: Study, effect: float, terms: Array, units: pd.DataFrame) -> bool:
    """The `effect` moves as the mean of the units' `terms`, and has a variance of 1 / n among n independent ones."""
    weights, clusters = units["weight"].to_numpy(), units["cluster"].to_numpy()
    count = weights.sum() / (study.survey.design_effect(terms, weights, clusters) if study.survey else 1.0)
    return bool(2 * ndtr(-abs(effect) * np.sqrt(count)) < SIGNIFICANT)


def _moments(values: Array, units: pd.DataFrame) -> tuple[Array, Array]:
    """The weighted mean and sd along the last axis, which is kept."""
    mean = np.average(values, -1, units["weight"], keepdims=True)
    return mean, np.sqrt(np.average((values - mean) ** 2, -1, units["weight"], keepdims=True))


def _standardised(values: Array, units: pd.DataFrame) -> Array:
    mean, sd = _moments(values, units)
    return (values - mean) / np.maximum(sd, 1e-300)


def _normality(study: Study, variable: Variable, judged: Array, residuals: Array) -> Finding:
    units = _sampling(study, variable.samples[0])[judged]
    standard = _standardised(residuals, units)
    third, fourth = (standard**3 - 3 * standard).mean(0), (standard**4 - 6 * standard**2 + 3).mean(0)
    skew, kurtosis = np.average([third, fourth], 1, units["weight"])
    title, figures = f"Exposure model of {variable.name}", f"skewness {skew:.2f}, excess kurtosis {kurtosis:.2f}"
    if abs(skew) > LARGE_SKEW and _is_significant(study, skew / np.sqrt(6), third, units):
        remedy = "transform='log' if it is positive" if skew > 0 and not variable.error.is_log else "another scale"
        return Finding(title, WARNING, f"The residuals are skewed ({figures}). Try {remedy}.")
    # The log of the kurtosis is far closer to normal than the kurtosis itself.
    if abs(kurtosis) > LARGE_KURTOSIS and _is_significant(
        study, 3 * np.log1p(kurtosis / 3) / np.sqrt(24), fourth, units
    ):
        remedy = "Look for outlying readings" if kurtosis > 0 else "Look for a grouping that `given` lacks"
        return Finding(title, WARNING, f"The residuals' tails are not normal ({figures}). {remedy}.")
    return Finding(title, OK, f"The residuals look normal ({figures}).")


def _pairs(study: Study, sample: Sample) -> pd.DataFrame:
    """A unit's first reading against its exact value, or else against its second reading.

    The difference is scaled by the readings' weights. Under the model it is independent of their weighted mean.
    """
    observed, units = sample.observed, sample.units.rows
    readings, truth = observed.readings, np.fmax(observed.exact, observed.read_exactly)
    table, ranks = np.full((2, 4, units), np.nan), readings.ranks()
    for rank, into in enumerate(table):
        part = readings[(ranks == rank) & ~readings.censored]
        into[:, part.unit] = part.value, 1 / part.weight, part.column, part.level
    table[1][:, ~np.isnan(truth)] = np.array([truth, *np.zeros((1, units)), *np.full((2, units), -1)])[
        :, ~np.isnan(truth)
    ]
    (first, variance, column, stratum), (second, other_variance, other_column, _) = table
    level = (first * other_variance + second * variance) / (variance + other_variance)
    difference = (first - second) / np.sqrt(variance + other_variance)
    if readings.censored.any():  # near a limit, only the pairs that agree have both readings inside it
        reach = np.sqrt(np.mean(np.append((first - second)[~np.isnan(level)], 0.0) ** 2))
        low, high = readings.window
        level[(level < low + 1.5 * reach) | (level > high - 1.5 * reach)] = np.nan
    kinds = {"first": column, "second": other_column, "stratum": stratum}
    return _sampling(study, sample).assign(level=level, difference=difference, **kinds).dropna()


def _agreement(study: Study, variable: Variable, pairs: pd.DataFrame) -> Iterator[Finding]:
    name, error = variable.name, variable.error
    kinds = pairs.groupby(["first", "second", "stratum"])
    size = (pairs["difference"] - kinds["difference"].transform("mean")).abs()
    ranks = [values.groupby(kinds.ngroup()).rank(pct=True) for values in (size, pairs["level"])]
    products = _standardised(np.array(ranks), pairs).prod(0)
    correlation = float(np.average(products, weights=pairs["weight"]))
    figures = f"rank correlation {correlation:.2f} between size and level, in {len(pairs):,} pairs"
    if abs(correlation) > LARGE_CORRELATION and _is_significant(study, correlation, products, pairs):
        is_multiplicative = correlation > 0 and not error.is_log
        remedy = "transform='log' if it is positive, or `precision_weights`" if is_multiplicative else "another scale"
        trend = "grows" if correlation > 0 else "shrinks"
        yield Finding(f"Error of {name}", WARNING, f"It {trend} with the level ({figures}). Try {remedy}.")
    else:
        yield Finding(f"Error of {name}", OK, f"It is about the same at all levels ({figures}).")
    for (first, second, _), group in kinds if not error.shift and not error.differential else ():
        differences = group["difference"].to_numpy()
        shift = np.divide(*_moments(differences, group)).item()
        if len(group) >= LEAST_UNITS and abs(shift) > LARGE_SHIFT and _is_significant(study, shift, differences, group):
            other, remedy = "the exact value", "Make it a surrogate"
            if second >= 0:
                other, remedy = (
                    (error.measured[int(second)], "If nobody was chosen by a reading, try shift=True")
                    if second != first
                    else ("the next", "Look for drift")
                )
            gap = f"{abs(shift):.2f} standard deviations of their difference {'above' if shift > 0 else 'below'}"
            yield Finding(
                f"Bias of {name}", WARNING, f"On average {error.measured[int(first)]} is {gap} {other}. {remedy}."
            )


def _prior_influence(posterior: Posterior) -> pd.DataFrame:
    coordinates = posterior.target.coordinates
    values = coordinates.values(even_points(posterior, 8192))
    log_prior = coordinates.log_prior(values, np.zeros_like(values))
    return _influence(values[:, : coordinates.size], log_prior, list(coordinates.names))[coordinates.is_reported]


def bounded_by_defaults(study: Study, posterior: Posterior) -> list[str]:
    """The outcome's slopes that owe much of their precision to the slopes' default priors."""
    draws, names, log_prior = posterior.draws(4000, own_stream()), [], np.zeros(4000)
    for parameter in (study.parameters[column.name] for column in study.design if column.factors):
        if parameter.name not in study.stated and isinstance(parameter.prior, Prior):
            shift = sum(weight * draws[other] for other, weight in parameter.centring.items())
            log_prior += parameter.prior.log_density(draws[parameter.name] + shift)
            names.append(parameter.name)
    if not names:
        return []
    shares = _influence(np.column_stack([draws[name] for name in names]), log_prior, names)["share"]
    return list(shares.index[shares > BOUNDING_SHARE])


def _influence(draws: Array, log_prior: Array, names: list[str]) -> pd.DataFrame:
    """Derivatives as some priors are raised to a power near one, which are posterior covariances with their log.

    `share` is minus that of the log variance: for a normal posterior, the priors' part of its precision. `pull` is that
    of the mean, in standard deviations.
    """
    standard = np.nan_to_num((draws - draws.mean(0)) / draws.std(0))
    weights = (log_prior - log_prior.mean()) / len(draws)
    columns = {"share": np.clip(-weights @ standard**2, 0, 1), "pull": weights @ standard}
    return pd.DataFrame(columns, pd.Index(names, dtype=object))


def _prior_findings(study: Study, priors: pd.DataFrame) -> Iterator[Finding]:
    if priors.empty:
        return
    heavy = priors[(priors["share"] > LARGE_SHARE) | (priors["pull"].abs() > LARGE_PULL)]
    if heavy.empty:
        most = f"at most {max(priors['share'].max(), 0.01):.0%} of the precision of any"
        yield Finding("Priors", OK, f"The data decide the estimates: the priors supply {most}.")
        return
    heavy = heavy.sort_values("share", ascending=False)
    listed = "; ".join(f"{name} ({share:.0%}, {pull:+.1f})" for name, share, pull in heavy[:8].itertuples())
    listed += f"; and {len(heavy) - 8} more" * (len(heavy) > 8)
    text = f"These estimates rest on priors (share of the precision, pull in standard deviations): {listed}."
    slopes = [column.name for column in study.design if column.name in heavy.index]
    if slopes and not study.stated.intersection(heavy.index):
        yield Finding("Priors", WARNING, f"{text} Those priors are defaults: choose your own, or get more data.")
    else:
        yield Finding("Priors", NOTE, f"{text} Report the priors with them.")
