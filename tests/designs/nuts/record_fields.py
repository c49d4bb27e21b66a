"""As record.py, for Matern fields and for the criteria that compare models.

The fields are exact Gaussian processes, and a range is lognormal about exp(-1) with sd 0.5 on the log scale.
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
from record import figures, intrinsic, linear, noise, observe, spread
from scipy import special, stats
from scipy.spatial.distance import cdist

LOGS = np.linspace(-12, 5, 40_000)
CORRELATIONS = np.exp(LOGS) * special.k1(np.exp(LOGS))
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(21)


def root(points, range_):
    logs = np.log(8**0.5 * cdist(points, points) + 1e-12) - jnp.log(range_)
    position = jnp.clip((logs - LOGS[0]) / (LOGS[1] - LOGS[0]), 0, len(LOGS) - 2)
    below, table = position.astype(int), jnp.asarray(CORRELATIONS)
    correlation = table[below] + (position - below) * (table[below + 1] - table[below])
    return jnp.linalg.cholesky(correlation + 1e-7 * np.eye(len(points)))


def a_range(name):
    return numpyro.sample(name, dist.LogNormal(-1, 0.5))


def misaligned(rng):
    """Counts at 40 homes, and readings at 35 monitors, whose rows come last."""
    points = rng.random((75, 2))
    x, home = np.asarray(root(points, 0.4)) @ rng.normal(size=75), np.arange(75) < 40
    y, w = np.where(home, rng.poisson(np.exp(1.5 + 0.6 * x)), np.nan), np.where(home, np.nan, rng.normal(x, 0.4))

    def model(d):
        field = root(np.column_stack([d["east"], d["north"]]), a_range("x~range(field)")) @ noise("field", 75)
        x = numpyro.deterministic("true x", linear("x~", Intercept=1) + spread("x~sd(field)") * field)
        observe("w", dist.Normal(x, numpyro.sample("x~error_sd", dist.LogNormal(-1, 0.4))), d["w"])
        observe("y", dist.Poisson(jnp.exp(linear("", Intercept=1, x=x))), d["y"])

    return {"east": points[:, 0], "north": points[:, 1], "y": y, "w": w}, model


def space_time(rng):
    """Counts at 18 sites in each of 5 years."""

    def evolve(steps, rho):
        years = [steps[0]]
        for step in steps[1:]:
            years.append(rho * years[-1] + jnp.sqrt(1 - rho**2) * step)
        return jnp.concatenate(years)

    points, z = rng.random((18, 2)), rng.normal(size=90)
    field = 0.7 * np.asarray(evolve(rng.normal(size=(5, 18)) @ root(points, 0.4).T, 0.7))

    def model(d):
        steps = noise("field", 90).reshape(5, 18) @ root(np.c_[d["east"], d["north"]][:18], a_range("range(site)")).T
        rho = numpyro.deterministic("group_rho(site)", 2 * numpyro.sample("_r", dist.Beta(2, 2)) - 1)
        eta = numpyro.deterministic("eta", linear("", Intercept=1, z=d["z"]) + spread("sd(site)") * evolve(steps, rho))
        observe("y", dist.Poisson(jnp.exp(eta)), d["y"])

    place = dict(zip(("east", "north"), np.tile(points, (5, 1)).T))
    return place | {"year": np.arange(5).repeat(18), "z": z, "y": rng.poisson(np.exp(1 + 0.3 * z + field)) * 1.0}, model


def _scored(rng, is_count):
    """A reading with an error sd of 0.5, beside a walk or clusters. The first three rows have no outcome."""
    level, x = rng.permutation(np.arange(120) % 15), rng.normal(size=120)
    eta = 0.7 + 0.5 * x + 0.6 * np.sin(level / 2)
    y = np.where(np.arange(120) < 3, np.nan, rng.poisson(np.exp(eta)) if is_count else rng.normal(eta, 0.6))

    def model(d):
        mean, sd = linear("x~", Intercept=1), spread("x~sigma")
        numpyro.sample("w", dist.Normal(mean, jnp.hypot(sd, 0.5)), obs=d["w"])
        share = sd**2 / (sd**2 + 0.25)
        steps = [(k, k + 1) for k in range(14)]
        shared = intrinsic("sd(level)", steps, 15) if is_count else spread("sd(level)") * noise("level", 15)
        slope = linear("", x=1)
        centre = linear("", Intercept=1) + shared[d["level"]] + slope * (mean + share * (d["w"] - mean))
        width = numpyro.deterministic("width", slope * 0.5 * jnp.sqrt(share))
        eta = numpyro.deterministic("eta", numpyro.deterministic("centre", centre) + width * noise("x", 120))
        observe("y", dist.Poisson(jnp.exp(eta)) if is_count else dist.Normal(eta, spread("sigma")), d["y"])

    return {"level": level, "w": rng.normal(x, 0.5), "y": y}, model


def scored_counts(rng):
    return _scored(rng, True)


def scored_gaussian(rng):
    return _scored(rng, False)


def criteria(y, eta, centre, width, sigma):
    """WAIC and DIC given every latent value. CPO and PIT by importance sampling, with the row's own true value
    integrated out by quadrature."""

    def law(eta, sigma):
        return stats.poisson(np.exp(eta)) if sigma is None else stats.norm(eta, sigma)

    def log(eta, sigma):
        return law(eta, sigma).logpmf(y) if sigma is None else law(eta, sigma).logpdf(y)

    logs, density, below = log(eta, sigma), 0.0, 0.0
    for node, weight in zip(NODES, WEIGHTS / WEIGHTS.sum()):
        density += weight * np.exp(log(centre + node * width, sigma))
        below += weight * law(centre + node * width, sigma).cdf(y)
    mean, plugged = -2 * logs.sum(1).mean(), -2 * log(eta.mean(0), None if sigma is None else sigma.mean()).sum()
    return {
        "waic": -2 * (np.log(np.exp(logs).mean(0)) - logs.var(0)).sum(),
        "p_waic": logs.var(0).sum(),
        "dic": 2 * mean - plugged,
        "p_dic": mean - plugged,
        "cpo": (1 / (1 / density).mean(0)).round(5).tolist(),
        "pit": ((below / density).sum(0) / (1 / density).sum(0)).round(4).tolist(),
    }


def record(case, count):
    columns, model = case(np.random.default_rng(5))
    data, path = pd.DataFrame(columns).round(4), Path(__file__).with_name(case.__name__)
    # From a random start, the chain can stay in a minor mode where the slope is negative and the readings are noise.
    start = numpyro.infer.init_to_value(
        values={"x": 0.5, "x~sd(field)": 1.0, "x~error_sd": 0.4, "_field": np.zeros(75)}
    )
    start = start if case is misaligned else numpyro.infer.init_to_uniform
    columns = {name: data[name].to_numpy() for name in data}
    kernel = numpyro.infer.NUTS(lambda: model(columns), target_accept_prob=0.9, init_strategy=start)
    sampler = numpyro.infer.MCMC(kernel, num_warmup=600, num_samples=count, progress_bar=False)
    sampler.run(jax.random.key(0), extra_fields=["diverging"])
    draws = {name: np.asarray(values) for name, values in sampler.get_samples(True).items() if name[0] != "_"}
    result = {"divergences": int(sampler.get_extra_fields()["diverging"].sum())}
    if "centre" in draws:
        seen = data.y.notna().to_numpy()
        rows = [part[0][:, seen] for part in (draws["eta"], draws.pop("centre"))]
        result |= criteria(
            data.y[seen].to_numpy(), *rows, draws.pop("width").T, draws["sigma"].T if "sigma" in draws else None
        )
    rows = draws.pop("eta") if "eta" in draws else draws.pop("true x")
    result["rows"] = {row: figures(rows[..., row]) for row in range(8)}
    result["parameters"] = {name: figures(values) for name, values in draws.items()}
    data.to_csv(path.with_suffix(".csv"), index=False)
    path.with_suffix(".json").write_text(json.dumps(result, indent=1) + "\n")


DRAWS = {misaligned: 10_000, space_time: 15_000, scored_counts: 20_000, scored_gaussian: 20_000}

if __name__ == "__main__":
    for case, count in DRAWS.items():
        if case.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            record(case, count)
