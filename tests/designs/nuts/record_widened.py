"""Simulate the named wider models, or all, and store each one's data and NUTS posterior in the folder `widened`.

Needs numpyro and pandas, and does not use mismeasure. The priors are those of record.py, and those written below. Where
it can, a model sums over its classes and true values, and returns each row's true value as a mixture of normal laws.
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
from jax.scipy.stats import norm
from numpy.polynomial.hermite_e import hermegauss
from record import KEPT_ROWS, figures, linear, noise, observe, spread

ROWS, DRAWS = 512, 8000
NARROWEST, REMAINDER = 0.1, 0.55  # the floor under a class's sd, and the sd about each node of a skewed law
START = {"x~Intercept": 1.5, "x~z": 0.3, "x~sigma": 1.0, "x~error_sd": 0.6, "x~class_mean[2]": 2.0, "x~skew": 0.3}
START |= {"Intercept": 0.0, "x": 0.5, "z": 0.0, "sigma": 1.0, "shape": 1.0, "x~error_spread[x]": 0.0}
START |= {"_Intercept / shape": 0.0, "_x / shape": 0.5, "_z / shape": 0.0, "_sd(frailty) / shape": 0.7}


def gaussian(name, mean, sd):
    return numpyro.sample(name, dist.Normal(mean, sd))


def updated(mixture, values, sd, slope=1.0, level=0.0):
    """After values ~ N(level + slope x, sd). A mixture is log weights, means and variances, as (class, row)."""
    (log, mean, variance), seen = mixture, ~np.isnan(values)
    gap, total = np.nan_to_num(values) - level - slope * mean, slope**2 * variance + sd**2
    gain = seen * slope * variance / total
    return log + seen * norm.logpdf(gap, 0, jnp.sqrt(total)), mean + gain * gap, variance * (1 - gain * slope)


def exposure(d, log_shares=0.0, means=0.0, variances=1.0):
    """From the classes of a residual that has mean zero and variance one."""
    sigma = spread("x~sigma")
    return log_shares, linear("x~", Intercept=1, z=d["z"])[None] + sigma * means, sigma**2 * variances


def read(d, mixture, first=1.0, second=1.0):
    """Each reading's sd is a multiple of the error's."""
    sd = spread("x~error_sd")
    return updated(updated(mixture, d["w1"], sd * first), d["w2"], sd * second)


def summed(mixture):
    numpyro.factor("rows", jax.nn.logsumexp(mixture[0], 0).sum())
    return mixture


def with_outcome(d, mixture):
    return summed(updated(mixture, d["y"], spread("sigma"), linear("", x=1), linear("", Intercept=1, z=d["z"])))


def standardised(shares, means, variances):
    means = means - shares @ means
    shrink = (1 - NARROWEST**2) / (shares @ (means**2 + variances))
    return jnp.log(shares)[:, None], (jnp.sqrt(shrink) * means)[:, None], (shrink * variances + NARROWEST**2)[:, None]


def study(rng, residuals, error=lambda x: 0.6):
    z = rng.normal(size=ROWS)
    x = 0.4 * z + residuals
    w1, w2 = rng.normal(x, error(x)), np.where(rng.random(ROWS) < 0.7, rng.normal(x, error(x)), np.nan)
    return x, {"y": rng.normal(0.7 * x - 0.3 * z, 0.8), "z": z, "w1": w1, "w2": w2}


def two_classes(rng):
    """The two ways to label the classes have one posterior, so the chain needs to visit only one."""

    def model(d):
        share = jax.nn.sigmoid(gaussian("x~class_share[2]", 0, 1.5))
        shares, variances = (
            jnp.array([1 - share, share]),
            jnp.array([1, jnp.exp(2 * gaussian("x~class_sd[2]", 0, 0.7))]),
        )
        means = jnp.array([0, gaussian("x~class_mean[2]", 0, 3)]) * jnp.sqrt(shares @ variances)
        return with_outcome(d, read(d, exposure(d, *standardised(shares, means, variances))))

    return study(rng, np.where(rng.random(ROWS) < 0.3, rng.normal(1.6, 0.7, ROWS), rng.normal(-0.7, 0.5, ROWS)))[
        1
    ], model


def skewed(rng):
    """Each class has the mean and variance of exp(a t) / a, for t normal about one of five Gauss-Hermite nodes."""
    nodes, weights = hermegauss(5)

    def model(d):
        a = gaussian("x~skew", 0, 1)
        law = dist.LogNormal(a * np.sqrt(1 - REMAINDER**2) * nodes, jnp.abs(a) * REMAINDER)
        classes = standardised(weights / weights.sum(), law.mean / a, law.variance / a**2)
        return with_outcome(d, read(d, exposure(d, *classes)))

    return study(rng, rng.gamma(2, 0.7, ROWS) - 1.4)[1], model


def wild(rng):
    def model(d):
        chance = jax.nn.sigmoid(gaussian("x~wild_log_odds", -3, 1))
        ratio = 1 + jnp.exp(gaussian("x~wild_log_excess", 1, 0.8))
        is_wild = np.array([[0, 1, 0, 1], [0, 0, 1, 1]])[..., None]
        sds = jnp.where(is_wild, ratio, 1) / jnp.sqrt(1 - chance + chance * ratio**2)
        return with_outcome(d, read(d, exposure(d, jnp.log(jnp.where(is_wild, chance, 1 - chance)).sum(0)), *sds))

    return study(rng, rng.normal(size=ROWS), lambda x: np.where(rng.random(ROWS) < 0.06, 2.5, 0.5))[1], model


def relative_sd(slope, values, typical):
    """Log-linear in the values, with a mean square of one over the typical ones."""
    return jnp.exp(slope * values) / jnp.sqrt(jnp.exp(2 * slope * typical).mean())


def by_reading(d, values):
    return np.r_[values, values[~np.isnan(d["w2"])]]


def spread_by_group(rng):
    g = rng.binomial(1, 0.4, ROWS)

    def model(d):
        sd = relative_sd(gaussian("x~spread[g]", 0, 1), d["g"], d["g"])
        return with_outcome(d, read(d, exposure(d, variances=sd**2)))

    return study(rng, rng.normal(0, 0.6 + 0.7 * g))[1] | {"g": g}, model


def error_by_group(rng):
    g = rng.binomial(1, 0.4, ROWS)

    def model(d):
        sd = relative_sd(gaussian("x~error_spread[g]", 0, 1), d["g"], by_reading(d, d["g"]))
        return with_outcome(d, read(d, exposure(d), sd, sd))

    return study(rng, rng.normal(size=ROWS), lambda x: 0.4 + 0.6 * g)[1] | {"g": g}, model


def correlated(rng):
    """Two covariates read on the same two days. The five values of a row and its true x are jointly normal."""
    z = rng.normal(size=ROWS)
    x = rng.normal(0.4 * z)
    v = rng.normal(0.3 * x - 0.2 * z, 0.8)
    errors = rng.multivariate_normal([0, 0], [[0.49, 0.21], [0.21, 0.25]], (2, ROWS))
    (w1, v1), (w2, v2) = np.array([x, v]) + errors.transpose(0, 2, 1)
    w2, v2 = (np.where(rng.random(ROWS) < 0.6, values, np.nan) for values in (w2, v2))

    def model(d):
        on_x, slope_x, slope_v = linear("v~", x=1), linear("", x=1), linear("", v=1)
        loadings = jnp.array([[1, 0], [on_x, 1], [1, 0], [on_x, 1], [slope_x + slope_v * on_x, slope_v]])
        centres = jnp.array([linear(f"{name}~", Intercept=1, z=d["z"]) for name in "xv"])
        mean = (loadings @ centres).at[4].add(linear("", Intercept=1, z=d["z"])).T
        true = (loadings * jnp.array([spread("x~sigma"), spread("v~sigma")]) ** 2) @ loadings.T
        r = numpyro.deterministic("error_cor(x,v)", 2 * numpyro.sample("_r", dist.Beta(2, 2)) - 1)
        sds = jnp.array([spread("x~error_sd"), spread("v~error_sd")])
        day = jnp.outer(sds, sds) * jnp.array([[1, r], [r, 1]])
        covariance = true + jax.scipy.linalg.block_diag(day, day, spread("sigma") ** 2)
        values = np.column_stack([d[name] for name in ("w1", "v1", "w2", "v2", "y")])
        patterns, which = np.unique(~np.isnan(values), axis=0, return_inverse=True)
        blocks = jnp.where(patterns[:, :, None] & patterns[:, None], covariance, np.eye(5))
        gaps, with_x = patterns[which] * (np.nan_to_num(values) - mean), patterns[which] * true[0]
        precisions = jnp.linalg.inv(blocks)[which]
        pulls, gains = ((precisions * vector[:, None]).sum(2) for vector in (gaps, with_x))
        log = -0.5 * (jnp.linalg.slogdet(blocks)[1][which] + (gaps * pulls).sum(1))
        return summed((log[None], centres[0] + (with_x * pulls).sum(1), true[0, 0] - (with_x * gains).sum(1)))

    return {"y": rng.normal(0.7 * x - 0.3 * z, 0.8), "z": z, "w1": w1, "w2": w2, "v1": v1, "v2": v2}, model


def sampled(mixture):
    """A value for each row, from a mixture of one class."""
    _, mean, variance = summed(mixture)
    return (mean + jnp.sqrt(variance) * noise("x", ROWS))[0]


def exactly(x):
    return jnp.zeros((1, ROWS)), x, 0.0


def lognormal(rng):
    z = rng.normal(size=ROWS)
    x = rng.lognormal(0.3 + 0.25 * z, 0.6)
    w1, w2 = x * rng.lognormal(-0.08, 0.4, (2, ROWS))

    def model(d):
        slope, sigma = linear("x~", z=1), spread("x~sigma")
        mean = linear("x~", Intercept=1) + slope * d["z"].mean()
        explained = (slope / mean) ** 2 * d["z"].var()
        square = mean**2 * jnp.exp(explained)
        own, error = jnp.log1p(sigma**2 / square), jnp.log1p(spread("x~error_sd") ** 2 / (square + sigma**2))
        law = 0.0, (jnp.log(mean) - (explained + own) / 2 + slope / mean * (d["z"] - d["z"].mean()))[None], own
        for name in ("w1", "w2"):
            law = updated(law, np.log(d[name]), jnp.sqrt(error), level=-error / 2)
        x = jnp.exp(sampled(law))
        observe("y", dist.Normal(linear("", Intercept=1, x=x, z=d["z"]), spread("sigma")), d["y"])
        return exactly(x)

    w2[rng.random(ROWS) < 0.3] = np.nan
    return {"y": rng.normal(0.5 * x - 0.3 * z, 0.8), "z": z, "w1": w1, "w2": w2}, model


def negative_binomial(rng):
    x, columns = study(rng, rng.normal(size=ROWS))

    def model(d):
        x, size = sampled(read(d, exposure(d))), numpyro.sample("size", dist.LogNormal(1, 2))
        eta, counts = linear("", Intercept=1, x=x, z=d["z"]), np.arange(d["y"].max())
        rising = (d["y"] > counts[:, None]).sum(1) @ jnp.log1p(counts / size)
        numpyro.factor("y", rising + (d["y"] * eta - (d["y"] + size) * jnp.log1p(jnp.exp(eta) / size)).sum())
        return exactly(x)

    return columns | {"y": rng.poisson(np.exp(0.7 + 0.5 * x - 0.3 * columns["z"]) * rng.gamma(2, 0.5, ROWS))}, model


def weibull_frailty(rng):
    """Given its readings, a row's log cumulative hazard is normal. It is summed over a grid that widens to the left.

    The shape, the frailty and the coefficients can grow together, so the chain moves in their ratios to the shape.
    """
    x, columns = study(rng, rng.normal(size=ROWS))
    time = rng.exponential(np.exp(-rng.normal(0.7 * x - 0.3 * columns["z"], 1.0))) ** (1 / 1.5)
    even = np.arange(-17, 3.5, 0.5)[:, None]
    stretch = np.exp(-(even + 9) / 2)
    grid, log_widths = even - stretch, np.log1p(stretch / 2)

    def model(d):
        log, mean, variance = read(d, exposure(d))
        shape = numpyro.sample("shape", dist.LogNormal(0, 1))

        def with_shape(name, law):
            value = shape * numpyro.sample(f"_{name} / shape", dist.ImproperUniform(law.support, (), ()))
            numpyro.factor(f"prior of {name}", law.log_prob(value) + jnp.log(shape))
            return numpyro.deterministic(name, value)

        intercept, slope, on_z = (with_shape(name, dist.Normal(0, 2)) for name in ("Intercept", "x", "z"))
        total = slope**2 * variance + with_shape("sd(frailty)", dist.Exponential(-np.log(0.05) / 2)) ** 2
        gaps = grid - (intercept + slope * mean + on_z * d["z"] + shape * np.log(d["t"]))
        log += d["d"] * jnp.log(shape) - jnp.log(total) / 2
        log += d["d"] * grid - np.exp(grid) + log_widths - gaps**2 * (0.5 / total)
        return summed((log, mean + slope * variance / total * gaps, variance - (slope * variance) ** 2 / total))

    del columns["y"]
    return columns | {"t": np.minimum(time, 4), "d": (time < 4) * 1}, model


def error_by_level(rng):
    """The log sd is linear in the arcsinh of the true value, standardised as the mean readings are. The error's sd is
    its root mean square at those means, once they are shrunk to vary as the true values do."""

    def model(d):
        rough, gaps = np.nanmean([d["w1"], d["w2"]], 0), d["w1"] - d["w2"]
        reliability = 1 - np.nanmean(gaps**2) / 2 * np.where(np.isnan(gaps), 1, 0.5).mean() / rough.var()
        typical = np.arcsinh(np.sqrt(reliability) * (rough - rough.mean()) / rough.std())
        x = rough + 0.4 * numpyro.sample("_x", dist.ImproperUniform(dist.constraints.real, (), (ROWS,)))
        level = jnp.arcsinh((x - rough.mean()) / rough.std())
        sd = spread("x~error_sd") * relative_sd(gaussian("x~error_spread[x]", 0, 1), level, by_reading(d, typical))
        numpyro.factor("law", norm.logpdf(x, linear("x~", Intercept=1, z=d["z"]), spread("x~sigma")).sum())
        observe("w1", dist.Normal(x, sd), d["w1"])
        observe("w2", dist.Normal(x, sd), d["w2"])
        observe("y", dist.Normal(linear("", Intercept=1, x=x, z=d["z"]), spread("sigma")), d["y"])
        return exactly(x)

    return study(rng, rng.normal(size=ROWS), lambda x: 0.5 * np.exp(0.4 * np.arcsinh(x)))[1], model


def true_values(model, draws):
    """Four for each draw of the parameters, in the first rows."""

    def given(draw, key):
        parts = jnp.broadcast_arrays(*numpyro.handlers.substitute(numpyro.handlers.seed(model, key), draw)())
        log, mean, variance = (part[:, :KEPT_ROWS] for part in parts)
        first, second = jax.random.split(key)
        at = jax.random.categorical(first, log, 0, (4, KEPT_ROWS)), np.arange(KEPT_ROWS)
        return mean[at] + jnp.sqrt(variance[at]) * jax.random.normal(second, (4, KEPT_ROWS))

    found = jax.lax.map(lambda pair: given(*pair), (draws, jax.random.split(jax.random.key(1), len(draws["x"]))))
    return np.asarray(found).reshape(1, -1, KEPT_ROWS)


def record(case):
    columns, of_data = case(np.random.default_rng(5))
    data, path = pd.DataFrame(columns).round(4), Path(__file__).with_name("widened") / case.__name__

    def model():
        return of_data({name: data[name].to_numpy() for name in data})

    start = numpyro.infer.init_to_value(values=START)
    kernel = numpyro.infer.NUTS(model, dense_mass=case in SUMMED, init_strategy=start, max_tree_depth=(6, 10))
    count = DRAWS * (5 if case is weibull_frailty else 1)  # a long tail makes its sds slow to settle
    sampler = numpyro.infer.MCMC(kernel, num_warmup=700, num_samples=count, progress_bar=False)
    sampler.run(jax.random.key(0), extra_fields=["diverging"])
    draws = sampler.get_samples()
    true = true_values(model, draws)
    result = {
        "divergences": int(sampler.get_extra_fields()["diverging"].sum()),
        "parameters": {name: figures(np.asarray(values)[None]) for name, values in draws.items() if name[0] != "_"},
        "true_values": {row: figures(true[..., row]) for row in range(KEPT_ROWS)},
    }
    data.to_csv(path.with_suffix(".csv"), index=False)
    path.with_suffix(".json").write_text(json.dumps(result, indent=1) + "\n")


SUMMED = [two_classes, skewed, wild, spread_by_group, error_by_group, correlated, weibull_frailty]
CASES = {case.__name__: case for case in [*SUMMED, lognormal, negative_binomial, error_by_level]}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        record(CASES[name])
