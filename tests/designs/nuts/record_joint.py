"""Store NUTS posteriors of joint models beside this file, for the seeded data of tests/trials.py.

Needs numpyro and pandas, and does not use mismeasure. The priors are those of record.py, and the partial correlations
of four coefficients have those of an LKJ(2) matrix.
"""

import json
import sys
from itertools import combinations
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from record import figures, linear, spread

sys.path.insert(0, str(Path(__file__).parents[2]))
from trials import trial

PIECES = 3


def paths(people, visits, markers):
    """Each marker's intercepts and slopes. `markers` maps its name to its column of readings."""
    sds = jnp.array([spread(f"{name}~sd({key})") for name in markers for key in ("id", "t|id")])
    root = numpyro.sample("_root", dist.LKJCholesky(len(sds), 2.0))
    terms = [(name, term) for name in markers for term in ("Intercept", "t")]
    for i, j in combinations(range(len(terms)), 2):
        inverse = jnp.linalg.inv((root @ root.T)[i : j + 1, i : j + 1])
        label = f"{'p' * (j > i + 1)}cor({'~'.join(terms[i])},{'~'.join(terms[j])}|id)"
        label = f"{terms[i][0]}~cor(Intercept,t|id)" if terms[i][0] == terms[j][0] else label
        numpyro.deterministic(label, -inverse[0, -1] / jnp.sqrt(inverse[0, 0] * inverse[-1, -1]))
    ones = np.ones(len(people))
    means = []
    for name in markers:
        means += [linear(f"{name}~", Intercept=ones, z=people.z.to_numpy()), linear(f"{name}~", t=ones)]
    lines = numpyro.sample("_lines", dist.MultivariateNormal(jnp.stack(means, 1), scale_tril=sds[:, None] * root)).T
    who, t = visits.id.to_numpy(), visits.t.to_numpy()
    for k, (name, column) in enumerate(markers.items()):
        reading = dist.Normal(lines[2 * k, who] + lines[2 * k + 1, who] * t, spread(f"{name}~error_sd"))
        numpyro.factor(column, reading.log_prob(visits[column].to_numpy()).sum())
    return lines


def one_marker(people, visits):
    """Cox, with delayed entry, strata and an interaction. Each piece's integral is in closed form."""
    level, slope = paths(people, visits, {"x": "w"})
    entry, exit, d, z = (people[name].to_numpy() for name in ("entry", "exit", "d", "z"))
    effect = linear("", x=1, **{"x:z": z})
    start, rate = effect * level + linear("", z=z), effect * slope
    for g in (0, 1):
        own = people.g.to_numpy() == g
        ends = np.quantile(exit[own & (d == 1)], np.arange(1, PIECES + 1) / PIECES, method="inverted_cdf")
        for k, (low, high) in enumerate(zip([0, *ends], ends)):
            log = numpyro.sample(f"_baseline[{g},{k}]", dist.Normal(-3, 10)) + start
            first, last = np.clip(entry, low, high), np.clip(exit, low, high)
            spent = jnp.exp(log + rate * first) * jnp.expm1(rate * (last - first)) / rate
            numpyro.factor(f"{g},{k}", (own * (d * (low < exit) * (exit <= high) * (log + rate * exit) - spent)).sum())


def two_markers(people, visits):
    """Weibull, on both current values and one slope."""
    x, x_slope, v, v_slope = paths(people, visits, {"x": "w", "v": "u"})
    exit, shape = people.exit.to_numpy(), numpyro.sample("shape", dist.LogNormal(0, 1))
    nodes, weights = np.polynomial.legendre.leggauss(16)
    roots = np.append(0.5 * (nodes + 1), 1.0)[:, None]
    t = exit * roots**2
    moving = {"x": x + x_slope * t, "v": v + v_slope * t, "slope(x)": x_slope}
    log = linear("", Intercept=1, z=people.z.to_numpy(), **moving) + jnp.log(shape) + (shape - 1) * np.log(t)
    spent = (weights[:, None] * exit * roots[:-1] * jnp.exp(log[:-1])).sum()
    numpyro.factor("outcome", (people.d.to_numpy() * log[-1]).sum() - spent)


def record(model, people, visits):
    sampler = numpyro.infer.NUTS(model, init_strategy=numpyro.infer.init_to_uniform(radius=0.3))
    chains = numpyro.infer.MCMC(sampler, num_warmup=500, num_samples=5000, num_chains=2, progress_bar=False)
    chains.run(jax.random.key(0), people, visits)
    draws = chains.get_samples(group_by_chain=True)
    return {name: figures(np.asarray(values)) for name, values in draws.items() if not name.startswith("_")}


if __name__ == "__main__":
    for model, data in ((one_marker, trial(250, 1, late=True)), (two_markers, trial(250, 2))):
        path = Path(__file__).with_name(f"{model.__name__}.json")
        path.write_text(json.dumps(record(model, *data), indent=1) + "\n")
