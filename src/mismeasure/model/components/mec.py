"""Classical measurement error."""

from dataclasses import dataclass, field

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.components.base import Block
from mismeasure.model.components.intercept import Intercept
from mismeasure.model.components.proxy import ProxyComponent, precision_to_sd
from mismeasure.model.default_priors import spread_parameter
from mismeasure.model.description import Equation, Latent, Table, Term
from mismeasure.model.likelihoods import GaussianLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import Prior


@dataclass(frozen=True, eq=False)
class MEC(ProxyComponent):
    """x_i ~ N(mu_x, 1 / tau_x), read as w_i ~ N(x_i, 1 / (tau_u weights_i)). NaN in `w` is a missing reading.

    The readings are data, so the marginal likelihood includes their density. The parameters are reported as
    "x~Intercept", "x~sigma" and "x~error_sd". Left out, `mu_x` and `tau_x` get priors that follow the readings.
    """

    mu_x: Prior | float | None = field(default=None, kw_only=True)
    tau_x: Prior | float | None = field(default=None, kw_only=True)

    def describe(self, name: str, levels: Array, scale: float) -> Block:
        w = self.readings
        centre, spread = float(np.nanmean(w)), float(np.nanstd(w))
        if not spread and (self.mu_x is None or self.tau_x is None):
            raise DataError(f"The readings of {name!r} are constant, so `mu_x` and `tau_x` must both be given.")
        spread = spread or 1.0
        mean = Intercept(self.mu_x, name=f"{name}~Intercept").parameter(centre, spread, {})
        sd = None if self.tau_x is None else precision_to_sd(self.tau_x, "tau_x")
        sigma = spread_parameter(f"{name}~sigma", sd, spread)
        error = Parameter(f"{name}~error_sd", precision_to_sd(self.tau_u, "tau_u"), "sd")
        if sigma.is_free and not isinstance(error.prior, Prior):
            self._require_signal(name, error.prior, spread)
        ones = np.ones((len(w), 1))
        law = Equation(f"{name}~law", GaussianLikelihood(), name, ones, (mean.name,), (), None, {"sigma": sigma.name})
        reading = Equation(
            f"{name}~reading",
            GaussianLikelihood(weights=self.unit_weights),
            w,
            terms=(Term(1.0, (name,)),),
            hyperparameters={"sigma": error.name},
        )
        table = Table(f"{name}~units", len(w), (law, reading), (Latent(name, np.nan_to_num(w, nan=centre), spread),))
        return Block(name, self.nodes(name, levels), (mean, sigma, error), (table,), centre=centre, scale=spread)

    def _require_signal(self, name: str, error_sd: float, spread: float) -> None:
        least = error_sd / np.sqrt(self.unit_weights[~np.isnan(self.readings)].max())
        if least > spread:
            raise ModelError(
                f"The error of {name!r} has sd {least:.3g}, more than the readings' whole spread ({spread:.3g}). "
                "Check `tau_u`: it is a precision, 1 / sd^2."
            )
