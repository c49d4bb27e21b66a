"""Counts that vary more than their family allows. A joint model would blame that on the true values.

Each wider family has the same mean, so every coefficient keeps its meaning.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mismeasure.study.families.categorical.beta_binomial import BetaBinomial
from mismeasure.study.families.categorical.binomial import Binomial
from mismeasure.study.families.counts.negative_binomial import NegativeBinomial
from mismeasure.study.families.counts.poisson import Poisson
from mismeasure.study.families.counts.zero_inflated import ZeroInflatedNegativeBinomial, ZeroInflatedPoisson
from mismeasure.widening.outcome import ABSORBING, OutcomeScores
from mismeasure.widening.step import DIRECT, Widening

NO_SIGN = 0.3  # a chance at which the rows give no cause to fit the measurements alone
FURTHER = 7.0  # twice the gain that a second kind of dispersion brings by chance four times in a thousand
CONFIRMED = 5.5  # and that the first brings once in a hundred


def dispersion(outcome: OutcomeScores) -> Iterator[Widening]:
    """The score for a variance of the predictor is l'^2 + l''. That for a share of zeros is near 1[y = 0] - P(0)."""
    study = outcome.study
    is_shares = study.family == Binomial() and bool((study.response.trials > 1).any())
    if not (is_shares or study.family == Poisson()):
        return
    (eta, _), (slope, curvature), label = outcome.predictor, outcome.derivatives, study.response.label
    chance = outcome.test((slope**2 + curvature)[None])[1]
    chance = min(chance, outcome.conflict) if chance < NO_SIGN or outcome.leverage > ABSORBING else chance
    step = partial(Widening, chance=chance, allowed=2 * DIRECT, least=CONFIRMED)
    if is_shares:
        yield step(f"{label} varies more than binomial counts do, so it is beta-binomial", family=BetaBinomial())
        return
    varies, zeros = f"{label} varies more than Poisson counts do", f"{label} has more zeros than its family allows"
    finding = f"{varies}, and has more zeros still, so it is zero-inflated negative binomial"
    both = Widening(finding, least=FURTHER, family=ZeroInflatedNegativeBinomial(marginal=True))
    has_zeros = np.count_nonzero(study.response.y == 0) > 1
    yield step(f"{varies}, so it is negative binomial", family=NegativeBinomial(), then=both if has_zeros else None)
    chance = min(chance, outcome.test(((study.response.y == 0) - np.exp(-np.exp(eta)))[None])[1])
    family = ZeroInflatedPoisson(marginal=True)
    yield step(f"{zeros}, so it is zero-inflated", chance=chance, allowed=DIRECT / 2, family=family, then=both)
