"""A Gaussian reading of which only the side of a limit is known."""

from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, log_ndtr

from mismeasure.arrays import Array, Numeric
from mismeasure.model.likelihoods.base import Likelihood, State, per_row


@dataclass(frozen=True, eq=False)
class BeyondLimit(Likelihood):
    """The chance Phi(side * (eta - y) / sigma) of a reading below the limit y, where `side` is -1, or above it,
    where it is 1. A row whose side is 0 says nothing."""

    side: Numeric

    def columns(self, y: Array) -> dict[str, Array]:
        return {"y": y, "side": per_row(self.side, len(y), "side")}

    def log_density(self, eta: Array, state: State) -> Array:
        return np.abs(state["side"]) * log_ndtr((eta - state["y"]) * (state["side"] / state["sigma"]))

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        scale = state["side"] / state["sigma"]
        score = (eta - state["y"]) * scale
        ratio = np.sqrt(2 / np.pi) / erfcx(-np.sqrt(0.5) * score)
        return scale * ratio, -scale * scale * np.clip(ratio * (score + ratio), 0, 1)

    def working_response(self, columns: State) -> tuple[Array, Array]:
        return columns["y"], np.zeros_like(columns["y"])
