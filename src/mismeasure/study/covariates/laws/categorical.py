"""A true factor as a multinomial logistic regression on the terms that it is `given`.

The first level is the reference, but nothing depends on which that is: the default priors are those of independent
coefficients for every level, less the reference's, and so are the random effects.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import helmert

from mismeasure.exceptions import ModelError
from mismeasure.model.description import Equation, Function, Latent, Term
from mismeasure.model.likelihoods import GaussianLikelihood
from mismeasure.model.likelihoods.categorical import MultinomialLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import GaussianPrior
from mismeasure.model.roles import Role
from mismeasure.study.covariates.laws.base import Law
from mismeasure.study.covariates.laws.regression import terms_of
from mismeasure.study.covariates.writer import SampleWriter
from mismeasure.study.formula.parser import Grouped
from mismeasure.study.predictor.builder import RandomEffect
from mismeasure.study.predictor.default_priors import Scale
from mismeasure.study.predictor.regression import Naming, Regression, design_of, finite_matrix


@dataclass(frozen=True, eq=False)
class CategoricalLaw(Law):
    """The coefficients of a level's log odds against the first are named like "smoke[former]~age"."""

    given: str | None = None

    @property
    def terms(self) -> str | None:
        return self.given

    def write(self, writer: SampleWriter) -> None:
        builder, table, latent, terms = writer.builder, writer.table, writer.sample.latent, terms_of(writer)
        levels, shares = writer.variable.levels or (), writer.variable.starting.shares
        design = design_of(builder, table, latent, terms.fixed)
        matrix, effects = finite_matrix(design, table), [_random_intercepts(writer, group) for group in terms.groups]
        where, remedy = f"where {latent!r} was measured", "Choose the terms of its exposure model with `given`."
        writer.add_latent(latent, writer.sample.observed.known)
        defaults: list[list[Parameter]] = []
        for k, level in enumerate(levels[1:], 1):
            regression = Regression(builder, table, design, Naming(f"{latent}[{level}]"), matrix)
            scale = Scale(math.log(shares[k] / shares[0]))
            own = regression.defaults(scale, writer.sample.observed.is_informed, where, remedy)
            for parameter, *earlier in zip(own, *defaults):
                builder.declare(_exchangeable(parameter, earlier))
            defaults.append(own)
            predictor = regression.predictor().plus([term for effect in effects for term in effect[k - 1]])
            predictor = replace(predictor, terms=tuple(_unfoldable(term, writer) for term in predictor.terms))
            writer.add(predictor.equation(regression.naming("exposure"), MultinomialLikelihood(k), latent))


def _exchangeable(parameter: Parameter, earlier: list[Parameter]) -> Parameter:
    """Differences from the reference with variance s^2 have covariance s^2 / 2. Given those of the earlier levels, one
    is normal about the mean over all k levels so far, the reference included, with variance s^2 (1 + 1 / k) / 2."""
    assert isinstance(parameter.prior, GaussianPrior)
    count, mean, centring = len(earlier) + 1, parameter.prior.mean, dict(parameter.centring)
    for other in earlier:
        assert isinstance(other.prior, GaussianPrior)
        mean -= other.prior.mean / count
        centring |= {name: -weight / count for name, weight in {other.name: 1.0, **other.centring}.items()}
    prior = GaussianPrior(mean, parameter.prior.sd * math.sqrt((1 + 1 / count) / 2))
    return replace(parameter, prior=prior, centring=centring)


def _unfoldable(term: Term, writer: SampleWriter) -> Term:
    """With each continuous latent as a function of itself, so that it gets nodes."""
    discrete = writer.table.scope.levels
    factors = (Function((f,), np.positive) if isinstance(f, str) and f not in discrete else f for f in term.factors)
    return replace(term, factors=tuple(factors))


def _random_intercepts(writer: SampleWriter, group: Grouped) -> list[list[Term]]:
    """The terms of each later level. Orthonormal contrasts of the levels are independent, and the one sd is that of the
    log odds between any two levels."""
    builder, table, naming = writer.builder, writer.table, Naming(writer.sample.latent)
    label, home, count = ":".join(group.columns), builder.grouping(group.columns), len(writer.variable.levels or ())
    if group.terms != ((),):
        raise ModelError(f"{naming.owner!r} is a factor, so it can be given a random intercept, but no random slope.")
    index = table.units.index_into(home.units)
    if index is None or home is table:
        raise ModelError(f"In the model of {naming.owner!r}, {label!r} must group its `by` levels.")
    assert home.units.groups is not None
    with builder.writing(Role.EFFECT):
        sd = builder.spread(naming(f"sd({label})"), 1.0)
        if builder.is_zero(sd):
            return [[] for _ in range(count - 1)]
        latents = [naming(f"effect({label})[{j}]") for j in range(1, count)]
        for j, latent in enumerate(latents, 1):
            builder.effects[naming(f"{label}[{j}]")] = RandomEffect(
                home.units.groups.levels, latent, np.arange(home.rows)
            )
            home.latents.append(Latent(latent, np.zeros(home.rows)))
            table.link(latent, index)
            builder.add(home, Equation(f"{latent}~law", GaussianLikelihood(), latent, hyperparameters={"sigma": sd}))
    contrasts = helmert(count) / math.sqrt(2)
    loadings = (contrasts[:, 1:] - contrasts[:, :1]).T
    return [[Term(float(weight), (latent,)) for weight, latent in zip(row, latents) if weight] for row in loadings]
