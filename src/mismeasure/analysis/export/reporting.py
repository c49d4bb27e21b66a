"""A fit as one HTML page."""

from collections.abc import Iterator
from importlib.metadata import version

from matplotlib import style
from matplotlib.figure import Figure

from mismeasure.analysis.export.views import FitView
from mismeasure.analysis.predict.contrasts import FormulaCovariate, covariate_names
from mismeasure.presentation import markup
from mismeasure.presentation.display import account, ratio_table
from mismeasure.presentation.markup import Markup, tag
from mismeasure.presentation.printout import Section
from mismeasure.storage.atomic import PathLike, replacing


def write_report(fit: FitView, sections: list[Section], path: PathLike) -> None:
    with replacing(path) as draft, style.context("default"):
        first, *others, priors = sections
        contents = [*account([first._replace(heading=""), *others]), *_results(fit), *account([priors])]
        contents.append(tag("p", tag("small", f"Written by mismeasure {version('mismeasure')}.")))
        draft.write_text(markup.page(first.heading, contents), encoding="utf-8", errors="xmlcharrefreplace")


def _results(fit: FitView) -> Iterator[Markup]:
    study, has_parameters = fit.study, not fit.summary().empty
    if has_parameters:
        yield from _pictured(fit, "estimates", "The estimates at a glance", "Each row has its own scale.")
    if names := [name for name in covariate_names(study) if name not in study.specification.effects]:
        yield from _effects(fit, names)
    if study.variables:
        caption = "Each true value is estimated from its measurements, the other covariates and the outcome."
        yield from _pictured(fit, "true_values", "True values against their measurements", caption)
    checks = fit.check()
    yield from (tag("h3", "Checks"), checks.markup(), markup.image(checks.plot(Figure()), "Plots of the checks"))
    if has_parameters and fit.posterior.record["rule"] != "eb":
        caption = "A prior that lies flat beside its posterior has had little say."
        yield from _pictured(fit, "marginals", "Posteriors and their priors", caption)


def _effects(fit: FitView, names: list[str]) -> Iterator[Markup]:
    """A number's step is a round one near its standard deviation, as one unit may be tiny or huge."""
    has_ratios, tables = fit.study.family.ratio is not None, []
    for covariate in (FormulaCovariate(fit.study, name) for name in names):
        per = None if covariate.levels else float(f"{covariate.sample.std():.0e}")
        tables.append((fit.ratio if has_ratios else fit.difference)(covariate.name, per=per))
    yield from (tag("h3", "Effects of the covariates"), ratio_table(tables))
    yield markup.image(fit.plot("curve", figure=Figure()), "Dose-response curves with their 95% bands")


def _pictured(fit: FitView, kind: str, heading: str, caption: str) -> Iterator[Markup]:
    yield from (tag("h3", heading), tag("p", caption), markup.image(fit.plot(kind, figure=Figure()), heading))
