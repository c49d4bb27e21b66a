"""`compare` and `vary`: several fits of one study, side by side."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import pandas as pd

from mismeasure.analysis.arguments import numbers
from mismeasure.analysis.dispatch import AnyFit, Methods, attempt, check_options, compiled, labelled, rows_used
from mismeasure.analysis.estimated import chosen_parameters
from mismeasure.estimators.method import Method
from mismeasure.estimators.methods.registry import BAYES, NAMES, resolve
from mismeasure.estimators.parallel import generator, in_parallel
from mismeasure.exceptions import MismeasureError, ModelError
from mismeasure.options import checked_options
from mismeasure.presentation.estimates import side_by_side
from mismeasure.study import limits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_SETTINGS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """`fits` has each fit that succeeded and `failures` the reason for each other, by method or by assumed value.

    `levels` names the parts of those keys.
    """

    levels: tuple[str, ...]
    fits: Mapping[Hashable, AnyFit]
    failures: Mapping[Hashable, str]

    def summary(self) -> pd.DataFrame:
        """Every fit's summary, indexed by its key and the parameter, with the number of rows that it used."""
        tables = {key: fit.summary().assign(rows=rows_used(fit)) for key, fit in self.fits.items()}
        return pd.concat(tables, names=[*self.levels, "parameter"])

    def _by_parameter(self, names: Any) -> dict[str, pd.DataFrame]:
        table, study = self.summary(), next(iter(self.fits.values())).study
        chosen = chosen_parameters(study, names, table.index.unique("parameter"))
        return {name: table.xs(name, level="parameter") for name in chosen}

    def _label(self, key: Any) -> str:
        values = key if isinstance(key, tuple) else (key,)
        return key if isinstance(key, str) else ", ".join(f"{n} = {v:g}" for n, v in zip(self.levels, values))

    def _labelled(self, names: Any) -> dict[str, pd.DataFrame]:
        return {name: t.set_axis(list(map(self._label, t.index))) for name, t in self._by_parameter(names).items()}

    def plot(self, names: Any = None, *, figure: "Figure | None" = None) -> "Figure":
        """Estimates and intervals of the named parameters; by default the outcome's coefficients."""
        from mismeasure.presentation.plots.methods import plot_sensitivity, plot_side_by_side

        if len(self.levels) > 1 or self.levels == ("method",):
            return plot_side_by_side(self._labelled(names), figure)
        tables = {name: table.sort_index() for name, table in self._by_parameter(names).items()}
        return plot_sensitivity(tables, self.levels[0], figure)

    def __repr__(self) -> str:
        failures = {self._label(key): reason for key, reason in self.failures.items()}
        return side_by_side(
            {self._label(key): fit.study for key, fit in self.fits.items()}, self._labelled(None), failures
        )


def _gathered(levels: Iterable[str], results: Mapping[Any, AnyFit | str]) -> Comparison:
    failures = {key: result for key, result in results.items() if isinstance(result, str)}
    if len(failures) == len(results):
        raise ModelError(" ".join(dict.fromkeys(failures.values())))
    return Comparison(tuple(levels), {k: fit for k, fit in results.items() if not isinstance(fit, str)}, failures)


@checked_options
def compare(
    formula: str, data: Any, *, methods: Methods = NAMES, seed: int | None = None, **options: Any
) -> Comparison:
    """Fit one study by each method. One that does not apply, or fails, is listed with its reason.

    methods: names or objects such as RC(use="first"), in a list or in a dict by label. By default all seven.
    options: those of `fit`. A `method` among them, as a model file may have, joins the list.
    """
    check_options("compare", options, ("methods", "method", "seed"))
    generator(seed)
    chosen, study = labelled(methods), compiled(formula, data, options)
    chosen |= labelled(options["method"]) if "method" in options else {}
    return _gathered(["method"], {label: attempt(study, method, seed, options) for label, method in chosen.items()})


@checked_options
def vary(
    formula: str,
    data: Any,
    *,
    over: Mapping[str, Iterable[float]],
    method: str | Method = BAYES,
    seed: int | None = None,
    **options: Any,
) -> Comparison:
    """Refit with parameters fixed at each combination of assumed values, as in over={"x~error_sd": [0, 0.2, 0.4]}.

    options: those of `fit`.

    The work runs on whatever `joblib.parallel_config` has chosen. Every fit has the same seed.
    """
    check_options("vary", options, ("over", "method", "seed"))
    generator(seed)
    if not isinstance(over, Mapping) or not over:
        raise ModelError("`over` is a dict from a parameter to its assumed values, as in {'x~error_sd': [0.1, 0.2]}.")
    if not isinstance(options.get("priors") or {}, Mapping):
        raise ModelError("`priors` is a dict from a name to a prior or a number.")
    axes, count = [list(dict.fromkeys(numbers(values, "over").tolist())) for values in over.values()], 1
    for axis in axes:
        limits.within(count := count * len(axis), MOST_SETTINGS, "combinations in `over`")
    settings = list(product(*axes))
    results = in_parallel(partial(_assuming, formula, data, list(over), resolve(method), seed, options), settings)
    return _gathered(over, dict(zip(settings if len(axes) > 1 else axes[0], results)))


def _assuming(
    formula: str,
    data: Any,
    names: list[str],
    method: Method | None,
    seed: int | None,
    options: Mapping[str, Any],
    values: tuple[float, ...],
) -> AnyFit | str:
    priors = {**(options.get("priors") or {}), **dict(zip(names, values))}
    try:
        study = compiled(formula, data, {**options, "priors": priors})
    except MismeasureError as error:
        return str(error)
    return attempt(study, method, seed, options)
