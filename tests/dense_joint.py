"""One marker's joint model by brute force: the raw readings, a product rule over the two random coefficients, and a
fine rule in time."""

from itertools import pairwise

import numpy as np
from scipy import stats

VALUES = {"x~Intercept": 0.1, "x~t": 0.12, "x~z": 0.3, "x~error_sd": 0.5, "x~sd(id)": 0.9, "x~sd(t|id)": 0.2}
VALUES |= {"x~cor(Intercept,t|id)": 0.3}


class Person:
    """`log_weights` sum to the density of the readings. `path(t)` has the axes (node, time)."""

    def __init__(self, row, visits, bend=0.0, limit=-np.inf):
        own, self.row, self.bend = visits[visits.id == row.id], row, bend
        sds, r = np.array([VALUES["x~sd(id)"], VALUES["x~sd(t|id)"]]), VALUES["x~cor(Intercept,t|id)"]
        law, noise = np.outer(sds, sds) * [[1, r], [r, 1]], VALUES["x~error_sd"]
        t, w = own.t.to_numpy(), np.maximum(own.w.to_numpy(), limit)
        design = np.column_stack([np.ones(len(t)), t])[w > limit]
        spread = np.linalg.inv(np.linalg.inv(law) + design.T @ design / noise**2)
        centre = spread @ design.T @ (w - self.mean(t))[w > limit] / noise**2
        nodes = np.linspace(-6, 6, 49)
        self.b = centre + np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2) @ np.linalg.cholesky(spread).T
        scores = (w - self.path(t)) / noise
        readings = np.where(w > limit, stats.norm.logpdf(scores) - np.log(noise), stats.norm.logcdf(scores)).sum(1)
        volume = 2 * np.log(nodes[1] - nodes[0]) + 0.5 * np.linalg.slogdet(spread)[1]
        self.log_weights = stats.multivariate_normal(cov=law).logpdf(self.b) + readings + volume

    def mean(self, t):
        return VALUES["x~Intercept"] + VALUES["x~z"] * self.row.z + VALUES["x~t"] * t + self.bend * t**2

    def path(self, t):
        return self.mean(t) + self.b[:, :1] + self.b[:, 1:] * t

    def slope(self, t):
        return VALUES["x~t"] + 2 * self.bend * t + self.b[:, 1:]

    def area(self, t):
        return t * (self.path(0 * t) + 4 * self.path(t / 2) + self.path(t)) / 6

    def spent(self, log_hazard, start, end, breaks=()):
        """The integral of the hazard at each node, in the square root of time."""
        edges, total = np.sqrt(np.unique(np.clip([start, *breaks, end], start, end))), 0.0
        nodes, weights = np.polynomial.legendre.leggauss(16)
        for low, high in pairwise(edges):
            roots = low + (high - low) * (nodes + 1) / 2
            total = total + np.exp(log_hazard(self, roots**2)) @ (weights * roots * (high - low))
        return total

    def outcome(self, log_hazard, event, end=None, breaks=()):
        end = self.row.exit if end is None else end
        return event * log_hazard(self, np.array([end]))[:, 0] - self.spent(log_hazard, self.row.entry, end, breaks)


def weibull(shape, intercept, predictor):
    return lambda person, t: np.log(shape) + (shape - 1) * np.log(t) + intercept + predictor(person, t)
