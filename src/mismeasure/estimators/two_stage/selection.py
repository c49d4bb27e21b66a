"""Whether the outcome had a say in who was measured. A first stage that ignores the outcome is then biased.

Selection on the covariates or on the main measurement does no harm, so the test is given those: the covariance of the
residuals of being chosen and of the outcome, which has mean zero if either regression is right.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from mismeasure.arrays import Array
from mismeasure.study.covariates.naive import naive_values
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.formula.expressions import variables
from mismeasure.study.formula.model_matrix import evaluate_design
from mismeasure.study.study import Study

CHANCE = 1e-3  # of refusing a study in which the outcome had no say
LEAST_ROWS = 5  # chosen, and not chosen
KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)  # quantiles at which the regressions may bend


def chosen_on_outcome(study: Study, units: Array, names: Iterable[str]) -> str | None:
    """Which rows were, for any of the named variables, in words. `units` labels the rows that are not independent."""
    main = {name: _main(variable) for name, variable in study.variables.items()}
    found = {}
    for name in names:
        variable, has_main = study.variables[name], ~np.isnan(main[name])
        patterns = [("a measurement", has_main, np.ones(len(has_main), bool))]
        patterns += [(what, has[variable.units.codes], has_main) for what, has in _others(variable)]
        for what, chosen, among in patterns:
            rows = study.response.seen & among
            if LEAST_ROWS <= chosen[rows].sum() <= rows.sum() - LEAST_ROWS:
                given = [values[rows] for values in main.values() if not np.isnan(values[rows]).any()]
                found[f"{what} of {name!r}"] = _p_value(study, rows, chosen[rows], given, units[rows])
    worst = min(found, key=found.__getitem__, default=None)
    return worst if worst and found[worst] * len(found) < CHANCE else None


def _main(variable: Variable) -> Array:
    """Each row's first reading, since a second may have been chosen on it; or else what the naive fit takes."""
    readings = variable.observed.readings
    if not len(readings):
        return naive_values(variable).values
    return readings[readings.ranks() == 0].means(variable.units.rows)[variable.units.codes]


def _others(variable: Variable) -> Iterator[tuple[str, Array]]:
    observed = variable.observed
    yield "an exact value", ~np.isnan(observed.known) | observed.is_bounded
    yield "a second reading", observed.counts > 1
    yield "a third reading", observed.counts > 2
    yield from ((f"the measurement {column!r}", ~np.isnan(values)) for column, values in observed.indirect.items())


def _p_value(study: Study, rows: Array, chosen: Array, given: list[Array], units: Array) -> float:
    exact = tuple(column for column in study.design if study.variables.keys().isdisjoint(variables(*column.factors)))
    response, outcomes = study.response, _outcomes(study, rows)
    columns = [*evaluate_design(exact, study.scope)[:, rows], response.offsets[rows], response.entry[rows], *given]
    strata = [np.zeros(len(chosen)), *(response.frame.categories(name).codes[rows] for name in response.strata)]
    index = outcomes[:, 0] - _residuals(outcomes[:, :1], columns, strata)[:, 0]
    columns += [np.maximum(values, knot) for values in (index, *given) for knot in np.quantile(values, KNOTS)]
    left = _residuals(np.column_stack([chosen, outcomes]), columns, strata)
    if left[:, 0].std() < 1e-6:  # the covariates alone say who was chosen
        return 1.0
    terms = pd.DataFrame(left[:, :1] * left[:, 1:]).groupby(units).sum().to_numpy()
    weights, _, rank, _ = np.linalg.lstsq(terms, np.ones(len(terms)), rcond=1e-8)
    return float(chdtrc(max(rank, 1), terms.sum(0) @ weights))


def _outcomes(study: Study, rows: Array) -> Array:
    """An event and its time; or the outcome and its distance from the middle, since both extremes may be chosen."""
    outcome = study.family.linear_response(study.response)[rows]
    ranks = pd.Series(study.response.y[rows] if study.family.is_survival else outcome).rank(pct=True).to_numpy()
    return np.column_stack([outcome, ranks] if study.family.is_survival else [ranks, (ranks - 0.5) ** 2])


def _residuals(values: Array, columns: list[Array], strata: list[Array]) -> Array:
    def centred(table: Array) -> Array:
        return table - pd.DataFrame(table).groupby(strata).transform("mean").to_numpy()

    design = np.column_stack(columns)
    design = centred(design / np.where(np.ptp(design, axis=0) > 0, design.std(0), np.inf))
    values = centred(values)
    return values - design @ np.linalg.lstsq(design, values, rcond=1e-8)[0]
