"""A fit as one HTML page: the answer, any failed check, the results, and last the details."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.metadata import version

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from mismeasure.analysis.export.views import FitView, RegressionView
from mismeasure.analysis.predict.contrasts import FormulaCovariate
from mismeasure.analysis.predict.effects import shown_covariates
from mismeasure.exceptions import DataError, ModelError
from mismeasure.presentation import markup
from mismeasure.presentation.display import account, summary_table
from mismeasure.presentation.markup import Markup, tag
from mismeasure.presentation.plots.curves import plot_curves
from mismeasure.presentation.sections import Section
from mismeasure.storage.atomic import PathLike, replacing
from mismeasure.study.data.columns import spell

MOST_VARIABLES = 6  # true ones that get a part of their own
MOST_CURVES = 24


def write_report(fit: FitView, sections: list[Section], path: PathLike) -> None:
    _write(sections, _results(fit), path)


def write_estimates(fit: RegressionView, sections: list[Section], path: PathLike) -> None:
    _write(sections, _effects(fit), path)


def _write(sections: list[Section], results: Iterable[Markup], path: PathLike) -> None:
    with replacing(path) as draft, style.context("default"):
        first, *others = sections
        brief, details = ([one for one in others if one.is_detail == wanted] for wanted in (False, True))
        contents = [*account([first._replace(heading=""), *brief]), *results, *account(details)]
        contents.append(tag("p", tag("small", f"Written by mismeasure {version('mismeasure')}.")))
        draft.write_text(markup.page(first.heading, contents), encoding="utf-8", errors="xmlcharrefreplace")


def _effects(fit: RegressionView) -> Iterator[Markup]:
    study = fit.study
    if names := shown_covariates(study):
        yield from _if_defined(lambda: (tag("h3", "Effects of the covariates"), fit.table().to_html()))
        if len(tests := fit.test()) > len(names) or (tests["df"] > 1).any():
            rows = [[str(name), f"{chi2:.1f}", f"{df:.0f}", _p(p)] for name, chi2, df, p in tests.itertuples()]
            yield from (tag("h3", "Joint tests"), markup.table([["", "chi-square", "df", "p"], *rows]))
        names = ([name for name in names if name in study.variables] or names)[:MOST_CURVES]
        curves = [(fit.curve(name), bool(FormulaCovariate(study, name).levels)) for name in names]
        if curves := [(table, has_levels) for table, has_levels in curves if np.isfinite(table).all(axis=None)]:
            yield markup.image(plot_curves(curves, Figure()), "Dose-response curves with their 95% bands")
    if not fit.summary().empty:
        yield from _pictured(fit.plot(figure=Figure()), "The estimates at a glance", "Each has its own scale.")


def _results(fit: FitView) -> Iterator[Markup]:
    study = fit.study
    yield from _effects(fit)
    for name in list(study.variables)[:MOST_VARIABLES]:
        for part in (_distribution, _reliability, _categories, _standardised):
            yield from _if_defined(partial(part, fit, name))
    if study.variables:
        caption = "Each true value is estimated from its measurements, the other covariates and the outcome."
        yield from _pictured(
            fit.plot("true_values", figure=Figure()), "True values against their measurements", caption
        )
    checks = fit.check()
    yield from (tag("h3", "Checks"), checks.markup(), markup.image(checks.plot(Figure()), "Plots of the checks"))
    if not fit.summary().empty and fit.posterior.record["rule"] != "eb":
        caption = "A prior that lies flat beside its posterior has had little say."
        yield from _pictured(fit.plot("marginals", figure=Figure()), "Posteriors and their priors", caption)


def _if_defined(part: Callable[[], Iterable[Markup]]) -> list[Markup]:
    """A quantity that this model refuses, as a binary variable does its quartiles, is left out."""
    try:
        return list(part())
    except (ModelError, DataError):
        return []


def _distribution(fit: FitView, name: str) -> Iterator[Markup]:
    yield tag("h3", f"True {name} in the population")
    if fit.study.variables[name].levels:
        shares = fit.share(name)
        yield summary_table(shares, "percent", map(str, shares.index), 100)
        return
    table = fit.quantiles(name)
    yield summary_table(table, name, (f"{100 * p:g}th percentile" for p in table.index))
    yield markup.image(fit.plot("density", name, figure=Figure()), f"The density of true {name} and of its readings")


def _reliability(fit: FitView, name: str) -> Iterator[Markup]:
    table, words = (
        fit.reliability(name),
        {"reliability": "Reliability of one measurement", "attenuation": "Attenuation factor"},
    )
    yield from (
        tag("h3", f"How well {name} is measured"),
        summary_table(table, "estimate", map(words.__getitem__, table.index)),
    )


def _categories(fit: FitView, name: str) -> Iterator[Markup]:
    table, ratio = fit.categories(name), fit.study.family.ratio
    yield tag("h3", f"Effects by quartile of true {name}")
    yield summary_table(table[1:-1], ratio or "difference", table.index[1:-1], is_ratio=bool(ratio))
    base, trend = table.index[0], _p(table["p"].iloc[-1])
    yield tag("p", f"Each is the curve's mean in a quartile, against {name} {base}. For the trend, p is {trend}.")


def _standardised(fit: FitView, name: str) -> Iterator[Markup]:
    """At each level or at the quartiles, and for a risk, by the median follow-up."""
    study, covariate = fit.study, FormulaCovariate(fit.study, name)
    values = covariate.levels or [float(f"{value:.3g}") for value in fit.quantiles(name)["q50"].loc[0.25:0.75]]
    time = float(f"{np.nanquantile(study.response.y, 0.5):.2g}") if study.family.is_survival else None
    time = time and min(time, float(np.nanmax(study.response.y)))
    table, what = fit.standardise(name, values, time=time), "mean outcome" if time is None else f"risk by time {time:g}"
    yield tag("h3", f"The {what} if everyone had the same true {name}")
    yield summary_table(table, what, (f"{name} = {spell(value)}" for value in values))


def _p(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}" if value >= 0 else "-"


def _pictured(figure: Figure, heading: str, caption: str) -> Iterator[Markup]:
    yield from (tag("h3", heading), tag("p", caption), markup.image(figure, heading))
