"""The error of Laplace's method where it is at its worst: two crossed effects on a binary outcome, against NUTS.

python benchmarks/laplace_error.py
"""

import jax
import numpy as np
import numpyro
import pandas as pd
from numpyro import distributions
from numpyro.infer import MCMC, NUTS
from scipy.special import expit

import mismeasure as mm

FIRST, SECOND = np.divmod(np.arange(600), 20)
PRIORS = {"Intercept": mm.GaussianPrior(0, 5)} | dict.fromkeys(["sd(a)", "sd(b)"], mm.PCPrecision(1, np.exp(-1)))


def model(y: np.ndarray) -> None:
    predictor = numpyro.sample("Intercept", distributions.Normal(0, 5))
    for name, index in (("a", FIRST), ("b", SECOND)):
        values = numpyro.sample(name, distributions.Normal().expand([index.max() + 1]))
        predictor = predictor + numpyro.sample(f"sd({name})", distributions.Exponential(1)) * values[index]
    numpyro.sample("y", distributions.Bernoulli(logits=predictor), obs=y)


def errors(level: float, sd: float) -> dict[str, float]:
    """The worst over the parameters, in posterior sds."""
    rng = np.random.default_rng(0)
    y = rng.binomial(1, expit(level + rng.normal(0, sd, 30)[FIRST] + rng.normal(0, sd, 20)[SECOND]))
    data = {"y": y, "a": FIRST, "b": SECOND}
    table = mm.fit("y ~ 1 + (1 | a) + (1 | b)", data, family="binomial", priors=PRIORS).summary()
    chain = MCMC(NUTS(model), num_warmup=1000, num_samples=40_000, progress_bar=False)
    chain.run(jax.random.PRNGKey(0), y)
    draws = pd.DataFrame({name: np.asarray(chain.get_samples()[name], float) for name in PRIORS})
    tails = (
        (table[["q2.5", "q97.5"]].loc[draws.columns] - draws.quantile([0.025, 0.975]).T.to_numpy()).abs().max(axis=1)
    )
    gaps = {"mean": table["mean"] - draws.mean(), "sd": table["sd"] - draws.std(), "tail": tails}
    return {"true sd": sd, "events": y.sum()} | {key: (gap / draws.std()).abs().max() for key, gap in gaps.items()}


if __name__ == "__main__":
    cases = [(-1, 1), (-1, 2.5), (-4, 1), (-5, 1.5), (-7, 2.5)]
    print(pd.DataFrame([errors(*case) for case in cases]).round(2).to_string(index=False))
