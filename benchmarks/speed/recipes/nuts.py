"""NumPyro's NUTS on the full model of a case with classical error, true values included.

True values are sampled as centre + spread * noise about their law given the readings, and effects are non-centred.
That speeds mixing and changes no result.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.stats import norm
from numpyro.diagnostics import effective_sample_size

from speed.recipes.case import Case, factors, terms

BATCH, MOST_DRAWS = 50, 50_000


def parameter(name, prior):
    ((kind, value),) = prior.items()
    if kind == "fixed":
        return value
    if kind == "gamma_precision":
        return numpyro.deterministic(name, numpyro.sample("_" + name, dist.Gamma(*value)) ** -0.5)
    if kind == "pc_precision":
        return numpyro.sample(name, dist.Exponential(-np.log(value[1]) / value[0]))
    return numpyro.sample(name, {"gaussian": dist.Normal, "lognormal": dist.LogNormal}[kind](*value))


def noise(name, size):
    return numpyro.sample("__" + name, dist.Normal().expand([size]))


def predictor(case, p, prefix, names, true):
    total = 0.0
    for term in names:
        product = p[prefix + term]
        for v in factors(term):
            product = product * (true[v] if v in true else case.column(v))
        total = total + product
    return total


def true_value(case, p, name, true):
    error = case.errors[name]
    assert error["kind"] == "classical" and set(error) <= {"kind", "measured", "sd", "given"}, f"not covered: {error}"
    mean, sigma = predictor(case, p, f"{name}~", terms(error.get("given", "")), true), p[f"{name}~sigma"]
    sd = case.column(error["sd"]) if "sd" in error else p[f"{name}~error_sd"]
    readings = np.array([case.column(c) for c in error["measured"]])
    seen, readings = ~np.isnan(readings), np.nan_to_num(readings)
    precision, eps = sigma**-2 + seen.sum(0) / sd**2, noise(name, len(case.data))
    x = (mean / sigma**2 + readings.sum(0) / sd**2) / precision + eps / jnp.sqrt(precision)
    density = norm.logpdf(x, mean, sigma) + (seen * norm.logpdf(readings, x, sd)).sum(0)
    numpyro.factor(f"density of {name}", (density - 0.5 * jnp.log(precision) - norm.logpdf(eps)).sum())
    return x


def intrinsic_root(case, name):
    """Turns white noise into an effect that sums to zero, with a geometric-mean marginal variance of one."""
    structure, nullity = case.structure(name)
    values, vectors = np.linalg.eigh(structure)
    root = vectors[:, nullity:] / np.sqrt(values[nullity:])
    return root / np.exp(0.5 * np.log((root**2).sum(1)).mean())


def log_likelihood(case, p, eta):
    y = case.column(case.response[0])
    if case.family == "poisson":
        return y * eta - jnp.exp(eta)
    if case.family == "binomial":
        return y * eta - case.column(case.spec.get("trials", 1)) * jax.nn.softplus(eta)
    event, shape = case.column(case.response[1]), p["shape"]
    return event * (jnp.log(shape) + (shape - 1) * np.log(y) + eta) - y**shape * jnp.exp(eta)


def log_joint(case, roots):
    p, true = {name: parameter(name, prior) for name, prior in case.priors.items()}, {}
    for name in case.errors:
        true[name] = true_value(case, p, name, true)
    eta = case.column(case.spec.get("offset", 0)) + predictor(case, p, "", case.terms, true)
    for name, root in roots.items():
        eta = eta + p[f"sd({name})"] * (root @ noise(name, root.shape[1]))[case.levels(name)[0]]
    numpyro.factor("outcome", log_likelihood(case, p, eta).sum())


def compile_chain(case, warmup, seed):
    """The first state, and a compiled function from a state to a later one and the BATCH draws between them."""
    free = [name for name, prior in case.priors.items() if "fixed" not in prior]
    sites = tuple("_" * ("gamma_precision" in case.priors[name]) + name for name in free)
    model = partial(log_joint, case, {name: intrinsic_root(case, name) for name in case.effects})
    kernel = numpyro.infer.NUTS(model, dense_mass=[sites], init_strategy=numpyro.infer.init_to_uniform(radius=0.1))
    first = kernel.init(jax.random.PRNGKey(seed), warmup, None, (), {})

    def step(state, _):
        state = kernel.sample(state, (), {})
        values = kernel.postprocess_fn((), {})(state.z)
        return state, {name: values[name] for name in free}

    return first, jax.jit(lambda state: jax.lax.scan(step, state, length=BATCH)).lower(first).compile()


def sample(folder, effective, warmup, seed, clock):
    """Run one chain until every parameter has this effective sample size. Counting that size is not timed."""
    numpyro.enable_x64()
    case, start = Case(folder), clock()
    state, advance = compile_chain(case, warmup, seed)
    compiling, sampling, batches = clock() - start, 0.0, []
    while state.i < warmup + MOST_DRAWS:
        start = clock()
        state, batch = jax.block_until_ready(advance(state))
        sampling += clock() - start
        if state.i <= warmup:
            continue
        batches.append(batch)
        draws = {name: np.concatenate([batch[name] for batch in batches]) for name in batch}
        if all(effective_sample_size(values[None]) >= effective for values in draws.values()):
            return compiling, sampling, draws
    raise RuntimeError(f"NUTS had not reached an effective sample size of {effective} after {MOST_DRAWS} draws")
