"""What each of a fit's plots shows."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mismeasure.analysis.export.views import FitView
from mismeasure.analysis.latent.densities import beside_prior
from mismeasure.analysis.predict.contrasts import FormulaCovariate, covariate_names
from mismeasure.analysis.predict.fields import spatial_fields
from mismeasure.exceptions import ModelError
from mismeasure.model.roles import Role
from mismeasure.options import checked_options
from mismeasure.presentation.plots.curves import plot_curves, plot_survival
from mismeasure.presentation.plots.density import plot_densities
from mismeasure.presentation.plots.estimates import plot_estimates, plot_marginals
from mismeasure.presentation.plots.maps import plot_maps
from mismeasure.presentation.plots.true_values import LevelsPanel, TruePanel, plot_true_values
from mismeasure.results.marginals import COLUMNS
from mismeasure.study import limits
from mismeasure.study.covariates.naive import naive_values
from mismeasure.study.data.frames import Source
from mismeasure.study.spec.specification import one_of

MOST_PANELS, MOST_CURVES = 24, 7


def chosen_names(names: Any, known: Iterable[str], default: Iterable[str], what: str) -> list[str]:
    """By default the first that fit on a page."""
    if names is None:
        names = list(default)[:MOST_PANELS]
    names = [one_of(name, tuple(known), what) for name in (names if pd.api.types.is_list_like(names) else [names])]
    if not names:
        raise ModelError(f"There is no {what} to plot.")
    limits.within(len(names), 4 * MOST_PANELS, "panels in a plot")
    return names


def _true_first(fit: FitView) -> list[str]:
    """The outcome's coefficients other than the intercept, with those of true values first."""
    kinds = {parameter.name: parameter.kind for parameter in fit.study.model.parameters if parameter.is_free}
    names = [column.name for column in fit.study.design if column.factors and column.name in kinds]
    return sorted(names, key=lambda name: kinds[name] == "coefficient")


@checked_options
def estimates(fit: FitView, names: Any, figure: Figure | None) -> Figure:
    summary, naive, slopes = fit.summary(), fit.naive_summary(), _true_first(fit)
    chosen = chosen_names(names, summary.index, slopes or summary.index, "parameter")
    measure = fit.study.family.meaning if set(chosen) <= set(slopes) else "parameters"
    return plot_estimates(summary.loc[chosen], naive, measure, figure)


@checked_options
def marginals(fit: FitView, names: Any, figure: Figure | None) -> Figure:
    free = fit.posterior.reported
    default = [name for name in free if name not in fit.study.names(Role.BASELINE)] or list(free)
    if len(default) > MOST_PANELS:
        default.sort(key=lambda name: fit.study.parameters[name].kind == "coefficient")
    return plot_marginals(
        {name: beside_prior(fit.posterior, name) for name in chosen_names(names, free, default, "parameter")}, figure
    )


@checked_options
def true_values(fit: FitView, names: Any, figure: Figure | None) -> Figure:
    variables, comparisons = fit.study.variables, list[TruePanel | LevelsPanel]()
    for name in chosen_names(names, variables, variables, "true variable"):
        variable = variables[name]
        (measured, description), is_log = naive_values(variable), variable.error.is_log
        figures = fit.posterior.latent(name, "exp" if is_log else None)
        measured = measured[np.unique(variable.units.codes, return_index=True)[1]]
        if variable.is_factor:
            recorded = measured[:, None] == variable.natural(np.arange(figures.shape[1]))
            comparisons.append(LevelsPanel(name, pd.DataFrame(figures, columns=variable.levels), recorded))
            continue
        truth = pd.DataFrame(figures, columns=COLUMNS)
        title = f"{name} is {variable.levels[1]}" if variable.levels else name
        comparisons.append(TruePanel(title, truth, measured, description, bool(variable.levels), is_log))
    return plot_true_values(comparisons, figure)


@checked_options
def density(fit: FitView, names: Any, figure: Figure | None) -> Figure:
    numbers = [name for name, variable in fit.study.variables.items() if not variable.levels]
    return plot_densities(
        {name: fit.density(name) for name in chosen_names(names, numbers, numbers, "true value on a scale")}, figure
    )


@checked_options
def curve(
    fit: FitView,
    names: Any,
    figure: Figure | None,
    values: Any = None,
    reference: Any = None,
    at: Any = None,
    scale: Any = None,
) -> Figure:
    study, covariates = fit.study, covariate_names(fit.study)
    default = [name for name in covariates if name in study.variables] or covariates
    chosen = chosen_names(names, [*covariates, *study.specification.effects], default, "covariate")
    tables = [fit.curve(name, values, reference=reference, at=at, scale=scale) for name in chosen]
    return plot_curves(
        [(table, bool(FormulaCovariate(study, name).levels)) for name, table in zip(chosen, tables)], figure
    )


@checked_options
def survival(
    fit: FitView, new: Any, figure: Figure | None, times: Any = None, readings: Any = None, groups: str = "fitted"
) -> Figure:
    if new is None:
        raise ModelError("Give the rows whose curves to draw, as in fit.plot('survival', new).")
    labels = Source(new, "the new data").labels
    limits.within(len(labels), MOST_CURVES, "survival curves in a plot", "fit.survival(new) tabulates any number.")
    table = fit.survival(new, times, readings=readings, groups=groups)
    table, size = table.set_axis(table.index.get_level_values(-1)), len(table) // len(labels)
    names = [str(name) if labels.is_unique else f"{name} ({k + 1})" for k, name in enumerate(labels)]
    return plot_survival(
        {name: table.iloc[k * size : (k + 1) * size].sort_index() for k, name in enumerate(names)}, figure
    )


@checked_options
def maps(fit: FitView, name: Any, figure: Figure | None) -> Figure:
    fields = spatial_fields(fit.study)
    name = chosen_names(name, fields, fields, "Matern field")[0]
    return plot_maps(name, fit.surface(name), fields[name], figure)


@checked_options
def checks(fit: FitView, names: Any, figure: Figure | None) -> Figure:
    if names is not None:
        raise ModelError("The plot of the checks takes no names.")
    return fit.check().plot(figure)


PLOTS: dict[str, Callable[..., Figure]] = {
    plot.__name__: plot for plot in (estimates, marginals, true_values, density, curve, survival, checks)
} | {"map": maps}
