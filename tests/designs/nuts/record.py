"""Simulate the named cases, or all, and store each one's data and NUTS posterior beside this file.

Needs numpyro and pandas, and does not use mismeasure. Coefficients are N(0, 2^2), standard deviations are exponential
with P(sd > 2) = 0.05, and (1 + correlation) / 2 is Beta(2, 2). A site called "true NAME" holds the true values.
"""

import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from scipy.special import expit

numpyro.enable_x64()
KEPT_ROWS = 12


def linear(owner, **columns):
    return sum(numpyro.sample(owner + name, dist.Normal(0, 2)) * column for name, column in columns.items())


def spread(name):
    return numpyro.sample(name, dist.Exponential(-np.log(0.05) / 2))


def noise(name, count):
    return numpyro.sample(f"_{name}", dist.Normal().expand([count]))


def effect(name, index):
    return spread(name) * noise(name, index.max() + 1)[index]


def observe(name, law, values):
    seen = ~np.isnan(values)
    numpyro.factor(name, jnp.where(seen, law.log_prob(np.where(seen, values, 0).astype(values.dtype)), 0).sum())


def replicated(d, mean):
    x = numpyro.deterministic("true x", mean + spread("x~sigma") * noise("x", len(d["w1"])))
    reading = dist.Normal(x, spread("x~error_sd"))
    observe("w1", reading, d["w1"])
    observe("w2", reading, d["w2"])
    return x


def replicates(rng, x):
    return {"w1": rng.normal(x, 0.7), "w2": np.where(rng.random(len(x)) < 0.5, rng.normal(x, 0.7), np.nan)}


def intrinsic(name, edges, size):
    """A sum-to-zero intrinsic autoregression, scaled to a geometric-mean marginal variance of one."""
    adjacency = np.zeros((size, size))
    adjacency[tuple(np.transpose(edges))] = 1
    adjacency += adjacency.T
    values, vectors = np.linalg.eigh(np.diag(adjacency.sum(1)) - adjacency)
    root = vectors[:, 1:] / np.sqrt(values[1:])
    root /= np.exp(np.log((root**2).sum(1)).mean() / 2)
    return spread(name) * root @ noise(name, size - 1)


def random_slopes(rng):
    person, time, x = np.arange(70).repeat(4), np.tile([-1.5, -0.5, 0.5, 1.5], 70), rng.normal(size=280)
    level, slope = rng.multivariate_normal([0, 0], [[1.5, 0.4], [0.4, 0.6]], 70)[person].T
    y = rng.binomial(1, expit(level + (0.4 + slope) * time + 0.7 * x))

    def model(d):
        x = replicated(d, linear("x~", Intercept=1, time=d["time"]))
        r = numpyro.deterministic("cor(Intercept,time|id)", 2 * numpyro.sample("_r", dist.Beta(2, 2)) - 1)
        first, second = noise("level", 70)[d["id"]], noise("slope", 70)[d["id"]]
        own = spread("sd(id)") * first + spread("sd(time|id)") * (r * first + jnp.sqrt(1 - r**2) * second) * d["time"]
        observe("y", dist.BernoulliLogits(linear("", Intercept=1, x=x, time=d["time"]) + own), d["y"])

    return {"y": y, "id": person, "time": time, **replicates(rng, x)}, model


def pairs(rng):
    """Binary outcomes in clusters of two, whose true values are clustered too."""
    person = np.arange(120).repeat(2)
    x = rng.normal(rng.normal(0, 0.8, 120)[person], 0.8)
    y = rng.binomial(1, expit(-0.5 + 0.8 * x + rng.normal(0, 1.6, 120)[person]))

    def model(d):
        x = replicated(d, linear("x~", Intercept=1) + effect("x~sd(id)", d["id"]))
        observe("y", dist.BernoulliLogits(linear("", Intercept=1, x=x) + effect("sd(id)", d["id"])), d["y"])

    return {"y": y, "id": person, **replicates(rng, x)}, model


def censored_on_a_map(rng):
    """A 5 by 5 lattice of regions, crossed with laboratories."""
    region, lab, x = np.arange(25).repeat(8), rng.integers(0, 8, 200), rng.normal(size=200)
    y = rng.poisson(np.exp(0.5 + 0.4 * x + 0.5 * np.sin(region // 5) + rng.normal(0, 0.3, 8)[lab]))
    edges = [(k, k + 1) for k in range(25) if k % 5 < 4] + [(k, k + 5) for k in range(20)]

    def model(d):
        below = np.flatnonzero(d["below"])
        depth = numpyro.sample("_depth", dist.ImproperUniform(dist.constraints.positive, (), (len(below),)))
        x = numpyro.deterministic("true x", jnp.asarray(d["x"]).at[below].set(-0.2 - depth))
        numpyro.factor("law", dist.Normal(linear("x~", Intercept=1), spread("x~sigma")).log_prob(x).sum())
        shared = intrinsic("sd(region)", edges, 25)[d["region"]] + effect("sd(lab)", d["lab"])
        observe("y", dist.Poisson(jnp.exp(linear("", Intercept=1, x=x) + shared)), d["y"])

    return {"y": y, "region": region, "lab": lab, "x": np.maximum(x, -0.2), "below": (x < -0.2) * 1}, model


def misclassified_over_time(rng):
    """A misclassified covariate and a Berkson one that sites share, beside a random walk."""
    year, site, s = rng.integers(0, 12, 300), np.arange(20).repeat(15), rng.binomial(1, 0.4, 300)
    dose = rng.normal(size=20)
    y = rng.binomial(1, expit(s - 0.5 + 0.7 * rng.normal(dose, 0.5)[site] + np.sin(year / 2)))

    def model(d):
        x = numpyro.deterministic("true x", d["dose"] + 0.5 * noise("x", 20)[d["site"]])
        walk = intrinsic("sd(year)", [(k, k + 1) for k in range(11)], 12)[d["year"]]
        s = np.array([[0], [1]])
        terms = dist.BernoulliLogits(linear("", Intercept=1, x=x, s=s) + walk).log_prob(d["y"])
        terms += dist.BernoulliLogits(linear("s~", Intercept=1)).log_prob(s)
        terms += dist.BernoulliProbs(np.where(s, 0.85, 0.1)).log_prob(d["test"])
        numpyro.factor("rows", jax.nn.logsumexp(terms, 0).sum())

    return {"y": y, "year": year, "site": site, "dose": dose[site], "test": rng.binomial(1, 0.1 + 0.75 * s)}, model


def _cox(rng, tied):
    """The reference is the partial likelihood, with Breslow's rule for ties, and so has no baseline hazard."""
    z, g = rng.normal(size=400), rng.integers(0, 2, 400)
    x, entry = rng.normal(0.4 * z), rng.integers(0, 3, 400) * (rng.random(400) < 0.4)
    power = 1.4 - 0.5 * g
    time = 5 * ((entry / 5) ** power + rng.exponential(np.exp(0.4 * z - 0.8 * x))) ** (1 / power)
    end = np.minimum(time, rng.uniform(3, 9, 400))

    def model(d):
        x = replicated(d, linear("x~", **{"Intercept": 1, "z": d["z"], "C(g)[T.1]": d["g"]}))
        eta, cases = linear("", x=x, z=d["z"]), np.flatnonzero(d["d"])
        at_risk = (d["entry"] < d["t"][cases, None]) & (d["t"] >= d["t"][cases, None]) & (d["g"] == d["g"][cases, None])
        sets, counts = np.unique(at_risk, axis=0, return_counts=True)
        numpyro.factor("partial", eta[cases].sum() - counts @ jnp.log(sets @ jnp.exp(eta)))

    columns = {"entry": entry, "t": np.ceil(end) if tied else end, "d": (time == end) * 1, "z": z, "g": g}
    return columns | replicates(rng, x), model


def cox_tied(rng):
    return _cox(rng, True)


def cox_continuous(rng):
    return _cox(rng, False)


def rare_confounders(rng):
    """Sixteen binary confounders, of which the rarest have no events."""
    z = rng.random((500, 16)) < np.geomspace(0.01, 0.4, 16)
    x, names = rng.normal(0.3 * z[:, -1]), [f"z{k}" for k in range(16)]
    y = rng.binomial(1, expit(0.5 * x - 2 + 0.4 * z[:, -1]))
    return {"y": y, **dict(zip(names, z.T * 1)), **replicates(rng, x)}, _adjusted(lambda d: {k: d[k] for k in names})


def uneven_factor(rng):
    """Twenty levels of very different sizes. The reference level is the smallest, so every contrast is skewed."""
    shares = np.sort(rng.lognormal(0, 1.1, 20))
    g = np.r_[np.arange(20).repeat(3), rng.choice(20, 540, p=shares / shares.sum())]
    x = rng.normal(rng.normal(0, 0.3, 20)[g])
    y = rng.binomial(1, expit(0.5 * x - 2 + rng.normal(0, 0.3, 20)[g]))
    model = _adjusted(lambda d: {f"C(g)[T.{k}]": d["g"] == k for k in range(1, 20)})
    return {"y": y, "g": g, **replicates(rng, x)}, model


def _adjusted(confounders):
    def model(d):
        x = replicated(d, linear("x~", Intercept=1, **confounders(d)))
        observe("y", dist.BernoulliLogits(linear("", Intercept=1, x=x, **confounders(d))), d["y"])

    return model


def figures(draws):
    low, high = np.quantile(draws, [0.025, 0.975])
    row = {"mean": draws.mean(), "sd": draws.std(), "q2.5": low, "q97.5": high}
    row |= {"ess": effective_sample_size(draws), "r_hat": split_gelman_rubin(draws)}
    return {key: float(f"{value:.5g}") for key, value in row.items()}


def record(case):
    columns, model = case(np.random.default_rng(5))
    data, path = pd.DataFrame(columns).round(4), Path(__file__).with_name(case.__name__)
    kernel = numpyro.infer.NUTS(lambda: model({name: data[name].to_numpy() for name in data}), target_accept_prob=0.9)
    sampler = numpyro.infer.MCMC(kernel, num_warmup=1000, num_samples=30_000, progress_bar=False)
    sampler.run(jax.random.key(0), extra_fields=["diverging"])
    draws = {name: np.asarray(values) for name, values in sampler.get_samples(True).items() if name[0] != "_"}
    true = draws.pop("true x")[..., :KEPT_ROWS]
    result = {
        "divergences": int(sampler.get_extra_fields()["diverging"].sum()),
        "parameters": {name: figures(values) for name, values in draws.items()},
        "true_values": {row: figures(true[..., row]) for row in range(KEPT_ROWS) if true[..., row].std() > 1e-9},
    }
    data.to_csv(path.with_suffix(".csv"), index=False)
    path.with_suffix(".json").write_text(json.dumps(result, indent=1) + "\n")


CASES = [random_slopes, pairs, censored_on_a_map, misclassified_over_time, cox_tied, cox_continuous]
CASES += [rare_confounders, uneven_factor]

if __name__ == "__main__":
    for case in CASES:
        if case.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            record(case)
