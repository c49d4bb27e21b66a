"""The joint normal law of a person's coefficients, in terms of partial correlations.

The parameters are the correlation of each coefficient with the next, and that of any other pair given those between
them (a D-vine). Whatever their values, they make a valid matrix. Their beta priors amount to the LKJ density with
shape 2, which for two coefficients is the default of any other random effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import ModelError
from mismeasure.model.description import Equation, Term
from mismeasure.model.likelihoods import GaussianLikelihood
from mismeasure.model.parameters import Derived, Parameter
from mismeasure.model.priors import BetaPrior
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.trajectory.path import RandomTerm

LKJ_SHAPE = 2.0


@dataclass(frozen=True, eq=False)
class Vine:
    """Random terms that correlate, of the people in the column `by`."""

    terms: tuple[RandomTerm, ...]
    by: str

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self.terms)), 2))

    def name(self, i: int, j: int, is_partial: bool) -> str:
        first, second = self.terms[i], self.terms[j]
        word = "pcor" if is_partial and j > i + 1 else "cor"
        if first.marker == second.marker:
            return f"{first.marker}~{word}({first.column},{second.column}|{self.by}){first.origin}"
        return f"{word}({first.marker}~{first.column},{second.marker}~{second.column}|{self.by})"

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*(term.sd for term in self.terms), *(self.name(i, j, True) for i, j in self.pairs))

    def regressions(self, *inputs: Numeric) -> list[Numeric]:
        """For each term after the first: its coefficients on those before it, and its residual sd.

        Levinson's recursion keeps the residuals of each end of a run given the rest of the run, as weights on the
        standardised terms, with their sds.
        """
        size = len(self.terms)
        sds, partials = np.array(inputs[:size]), dict(zip(self.pairs, inputs[size:]))
        units = np.eye(size).reshape(size, size, *[1] * (sds.ndim - 1))
        forward = [(unit, np.ones(sds.shape[1:])) for unit in units]
        backward = list(forward)
        for i, j in sorted(self.pairs, key=lambda pair: pair[1] - pair[0]):
            (late, late_sd), (early, early_sd), r = forward[j], backward[i], partials[i, j]
            kept = np.sqrt(1 - r * r)
            forward[j] = late - r * late_sd / early_sd * early, late_sd * kept
            backward[i] = early - r * early_sd / late_sd * late, early_sd * kept
        found = []
        for j, (weights, sd) in enumerate(forward[1:], 1):
            found += [*(-weights[:j] * sds[j] / sds[:j]), sd * sds[j]]
        return found

    def correlations(self, inputs: Sequence[Array]) -> Array:
        """The matrix for each of a list of draws, as (draw, term, term)."""
        size, count = len(self.terms), len(inputs[0])
        entries = iter(self.regressions(*np.ones((size, count)), *inputs[size:]))
        chain, sds = np.tile(np.eye(size), (count, 1, 1)), np.ones((count, 1, size))
        for j in range(1, size):
            chain[:, j, :j], sds[:, 0, j] = -np.array([next(entries) for _ in range(j)]).T, next(entries)
        root = np.linalg.inv(chain) * sds
        return root @ root.swapaxes(1, 2)

    def write(self, builder: Builder, rough: Array | None) -> None:
        """Declare the parameters, starting from a `rough` covariance, and add the chain of regressions."""
        size = len(self.terms)
        for term in self.terms:
            builder.spread(term.sd, term.scale, if_zero="Remove that random term from `given`.")
        for (i, j), name in zip(self.pairs, self.inputs[size:]):
            if builder.setting(name) in (-1, 1):
                raise ModelError(f"{name!r} must be fixed strictly between -1 and 1.")
            shape = LKJ_SHAPE + (size - 1 - (j - i)) / 2
            builder.parameter(name, partial(Parameter, name, BetaPrior(shape, shape), "correlation"), "correlation")
        if rough is not None:
            inverses = (np.linalg.inv(rough[i : j + 1, i : j + 1]) for i, j in self.pairs)
            partials = [-inverse[0, -1] / np.sqrt(inverse[0, 0] * inverse[-1, -1]) for inverse in inverses]
            for name, value in zip(self.inputs, [*np.sqrt(np.diag(rough)), *partials]):
                builder.start(name, value)
        latents, derived = [term.latent for term in self.terms], list[str]()
        for j, latent in enumerate(latents):
            *slopes, sigma = [f"{latent}~{other}" for other in (*latents[:j], "sigma")] if j else self.inputs[:1]
            derived += [*slopes, sigma] * bool(j)
            terms = tuple(Term(slope, (other,)) for slope, other in zip(slopes, latents))
            law = Equation(f"{latent}~law", GaussianLikelihood(), latent, terms=terms, hyperparameters={"sigma": sigma})
            builder.add(builder.rows, law)
        if derived:
            builder.derived.append(Derived(tuple(derived), self.inputs, self.regressions))
