"""A fitted study."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mismeasure.analysis.assess.checking import bounded_by_defaults, check
from mismeasure.analysis.assess.loo import Loo
from mismeasure.analysis.assess.misclassification import misclassification
from mismeasure.analysis.export import saving
from mismeasure.analysis.export.draws import Imputer
from mismeasure.analysis.latent.contents import Contents, of_study
from mismeasure.analysis.latent.result import LatentResult
from mismeasure.analysis.population.draws import Population
from mismeasure.analysis.population.result import PopulationResult
from mismeasure.analysis.predict.coefficients import PosteriorCoefficients
from mismeasure.analysis.predict.fields import study_surface
from mismeasure.analysis.predict.forecast import Sampled
from mismeasure.arrays import Array
from mismeasure.estimators.methods.imputation import impute
from mismeasure.estimators.variance.survey import design_based
from mismeasure.exceptions import MismeasureError, ModelError, suggest
from mismeasure.presentation.checks import Checks
from mismeasure.presentation.printout import sections
from mismeasure.presentation.sections import Section
from mismeasure.results.intervals import Interval
from mismeasure.results.marginals import COLUMNS
from mismeasure.results.posterior import Posterior, infer
from mismeasure.storage.atomic import PathLike
from mismeasure.storage.netcdf import Stored
from mismeasure.study.covariates.naive import naive_values
from mismeasure.study.spec.specification import one_of
from mismeasure.study.study import Study
from mismeasure.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Fit(PopulationResult, LatentResult):
    """The posterior of a study. Print it for an account in words.

    Where the data contradict the outcome's formula or hazard, `imputer` is the fit of a wider one. It supplies the true
    values, and this fit reports the model that was written on them.
    """

    study: Study
    posterior: Posterior
    seed: int | None = None
    imputer: "Fit | None" = None

    @property
    def _joint(self) -> tuple[Study, Posterior]:
        """The model of all the data, with its own posterior."""
        fit = self.imputer or self
        return fit.study, fit.posterior

    def true_values(self, name: str, level: float = 0.95) -> pd.DataFrame:
        """The posterior of each row's true value, on the data's index. A row that was dropped holds NaN.

        Values are in the units of the data, also under transform="log". Two labels count as 0 and 1, in order.
        A factor of more levels has a column for the probability of each.
        """
        variables, rows = self.study.variables, self.study.rows
        if name not in variables:
            raise ModelError(f"The fit has no true variable {name!r}. {suggest(name, variables)}")
        variable, interval = variables[name], Interval(level)
        figures = self._joint[1].latent(name, "exp" if variable.error.is_log else None, interval)
        if variable.levels and not variable.is_factor:
            figures = variable.natural(figures) - variable.natural(np.zeros(1)) * (np.array(COLUMNS) == "sd")
        if variable.error.options.get("positive"):
            figures = np.maximum(figures, 0.0)
        table = np.full((rows.source.rows, figures.shape[1]), np.nan)
        table[rows.kept] = figures[variable.units.codes]
        if variable.is_factor:
            return pd.DataFrame(table, rows.source.labels, list(variable.levels or ()), copy=False)
        return interval.table(table, rows.source.labels)

    def marginal(self, name: str, at: Any = None) -> pd.DataFrame:
        """A posterior density, as the columns `value` and `density`.

        `name` is a parameter. With the label `at` of one value, it is a true variable, an effect or "linear_predictor".
        """
        is_true_value = at is not None and name in self.study.variables
        return LatentResult.marginal(self.imputer if self.imputer and is_true_value else self, name, at)

    def misclassification(self, name: str, level: float = 0.95) -> pd.DataFrame:
        """The chance of each rating at each true level, in each level of `differential` if there is one."""
        return misclassification(self.study, self.posterior, name, Interval(level))

    def random_effects(self, name: str, level: float = 0.95) -> pd.DataFrame:
        """One row for each level. Names follow those of the sds: "id", "time|id", "x~id" or a key of `effects`."""
        effects = self.study.effects
        if name not in effects:
            raise ModelError(f"The fit has no random effect {name!r}. {suggest(name, effects)}")
        effect, figures = effects[name], np.zeros((len(effects[name].levels), len(COLUMNS)))
        if effect.source is not None:
            figures = self.posterior.latent(effect.source, interval=Interval(level))[effect.nodes]
        return Interval(level).table(figures, effect.labels(name))

    def surface(self, name: str, at: Any = None, level: float = 0.95) -> pd.DataFrame:
        """A Matern field at the places in the table `at`, by default on a grid about its locations.

        For a true variable with a field, it is the field plus the rest of its exposure model at its average.
        """
        return study_surface(self.study, self.posterior, name, at, Interval(level))

    def impute(self, m: int = 20, *, seed: int | None = None) -> list[pd.DataFrame]:
        """`m` completed copies of the fitted rows, each with a posterior draw of every true variable under its name.

        Analyse each with any package, and combine the results with `mismeasure.pool`.
        """
        return impute(*self._joint, m, self.seed if seed is None else seed)

    def loo(self, *, draws: int | None = None, refits: int = 10) -> Loo:
        """Leave-one-out prediction of each outcome, with its true values and random effects integrated out.

        Up to `refits` rows that are too influential for importance sampling are left out by fitting again.
        """
        return LatentResult.loo(self.imputer or self, draws=draws, refits=refits)

    def check(self) -> Checks:
        """Whether the integration is sound, the exposures are normal and the errors even, and what the priors add."""
        return check(*self._joint, self.study, self.posterior)

    def plot(
        self, kind: str = "estimates", what: Any = None, *, figure: "Figure | None" = None, **options: Any
    ) -> "Figure":
        """Draw "estimates", "marginals", "true_values", "density", "curve", "survival", "map" or "checks".

        `what` names the parameters or variables, or for "survival" holds the rows. The options are those of `curve` and
        `survival`. `figure` is an empty one to draw on.
        """
        from mismeasure.analysis.export.plotting import PLOTS

        return PLOTS[one_of(kind, tuple(PLOTS), "kind of plot")](self, what, figure, **options)

    def report(self, path: PathLike) -> None:
        """Write the printout, the effects, the population's figures and the checks as one HTML page."""
        from mismeasure.analysis.export.reporting import write_report

        write_report(self, self._sections(), path)

    def save(self, path: PathLike) -> None:
        """Write a NetCDF file for `mismeasure.load`. It holds the data's index and the columns that the model reads."""
        saving.save([(fit.study, fit.posterior) for fit in (self, self.imputer) if fit], self.seed, path)

    @property
    def log_marginal_likelihood(self) -> float:
        """The log density of the outcome and of every measurement, each on the scale on which it is modelled."""
        if self.study.survey:
            raise ModelError("A survey's weighted likelihood is not a density, so it has no marginal likelihood.")
        return self.imputer.log_marginal_likelihood if self.imputer else super().log_marginal_likelihood

    @cached_property
    def _naive(self) -> Posterior | str | None:
        """The fit that takes measurements at face value, or why there is none."""
        if not self.study.variables:
            return None
        try:
            values = {name: naive_values(variable).values for name, variable in self.study.variables.items()}
            return _too_few_complete(self.study, values) or design_based(self.study, infer(self.study.plain(values)))
        except MismeasureError as error:
            return str(error)

    def naive_summary(self) -> pd.DataFrame | None:
        """The summary of the fit that takes the measurements at face value, if there is one."""
        return self._naive.summary() if isinstance(self._naive, Posterior) else None

    @cached_property
    def _checks(self) -> Checks:
        return self.check()

    @cached_property
    def _population(self) -> Population:
        return Population(*self._joint)

    @property
    def _law(self) -> Posterior:
        return self.posterior

    @property
    def _intervals(self) -> str:
        return "posterior medians and credible intervals"

    @cached_property
    def _coefficients(self) -> PosteriorCoefficients:
        return PosteriorCoefficients(self._sampled)

    @cached_property
    def _naive_coefficients(self) -> PosteriorCoefficients | None:
        return PosteriorCoefficients(Sampled(self.study, self._naive)) if isinstance(self._naive, Posterior) else None

    @cached_property
    def _contents(self) -> Contents:
        return of_study(self.study)

    @property
    def _imputer(self) -> Imputer:
        return (self.imputer._contents, self.imputer.posterior) if self.imputer else None

    def _sections(self) -> list[Section]:
        naive = self._naive.summary() if isinstance(self._naive, Posterior) else self._naive
        bounded = bounded_by_defaults(self.study, self.posterior)
        return sections(self.study, self._answer(), self._checks, self.summary(), naive, bounded)


def _too_few_complete(study: Study, values: Mapping[str, Array]) -> str:
    """Many incomplete covariates can leave so few complete rows that they separate the outcomes. Their posterior would
    then be mostly the prior, and would take minutes to sample."""
    is_complete = study.response.seen & ~np.isnan(list(values.values())).any(0)
    rows, coefficients = int(is_complete.sum()), len(study.design)
    if 2 * rows > study.response.seen.sum() or study.informative_rows(is_complete) >= 2 * coefficients:
        return ""
    return f"Complete rows ({rows:,}) are too few for {counted(coefficients, 'coefficient')}."


def restore(stored: Stored, classes: Iterable[type]) -> Fit:
    """For `load`."""
    from mismeasure.analysis.joint.result import fit_class  # whose class derives from this one

    ((study, posterior), *wider), seed = saving.restore(stored, classes)
    imputer = Fit(*wider[0], seed) if wider else None
    return fit_class(study)(replace(study, imputer=imputer.study if imputer else None), posterior, seed, imputer)
