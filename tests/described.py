"""Small models written directly as descriptions, one for each route through the unit integrals."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from mismeasure.model.description import Equation, Field, Function, Latent, Link, Model, Table, Term
from mismeasure.model.likelihoods import BinomialLikelihood, GaussianLikelihood, PoissonLikelihood, WeibullLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import GaussianPrior, LogNormalPrior, PCPrecision

WIDE, SPREAD = GaussianPrior(0, 3), PCPrecision(2, 0.05)


def gaussian(name, response, sigma, **parts):
    return Equation(name, GaussianLikelihood(), response, hyperparameters={"sigma": sigma}, **parts)


def outcome(rng, family, eta, terms):
    """The outcome equation, with an intercept "a", and the family's own parameters."""
    parts = {"design": np.ones((len(eta), 1)), "coefficients": ("a",), "terms": tuple(terms)}
    if family == "gaussian":
        return gaussian("y", eta + rng.normal(size=len(eta)), "sigma", **parts), [Parameter("sigma", SPREAD, "sd")]
    if family == "weibull":
        times = (rng.exponential(size=len(eta)) / np.exp(eta)) ** (1 / 1.3)
        likelihood = WeibullLikelihood(event=times < 2, entry=0.1 * np.minimum(times, 2) * (eta > 0))
        equation = Equation("y", likelihood, np.minimum(times, 2), hyperparameters={"shape": "shape"}, **parts)
        return equation, [Parameter("shape", LogNormalPrior(0, 1), "shape")]
    if family == "poisson":
        return Equation("y", PoissonLikelihood(), rng.poisson(np.exp(eta)) * 1.0, **parts), []
    return Equation("y", BinomialLikelihood(), rng.binomial(1, expit(eta)) * 1.0, **parts), []


def random_walk(size):
    difference = sparse.csr_array(np.diff(np.eye(size), axis=0))
    return Field(
        "walk",
        (difference.T @ difference,),
        ("walk_sd",),
        lambda sd: [sd**-2],
        lambda sd: np.log(size) - 2 * (size - 1) * np.log(sd),
        sparse.csr_array(np.ones((1, size))),
        (0,),
    )


def study(family, features=(), rows=24, seed=0):
    """x ~ N(mu, x_sd), read as w with error 0.5, and a term b * x; then each of the named features."""
    rng = np.random.default_rng(seed)
    x = rng.normal(0.3, 1, rows)
    w = x + 0.5 * rng.normal(size=rows)
    w[1] = np.nan
    eta, terms, links, tables, fields = 0.7 * x - 0.2, [Term("b", ("x",))], [], [], []
    parameters = [Parameter("a", WIDE, "coefficient"), Parameter("b", WIDE), Parameter("mu", WIDE, "coefficient")]
    parameters += [Parameter("x_sd", SPREAD, "sd")]
    equations = [
        gaussian("x", "x", "x_sd", design=np.ones((rows, 1)), coefficients=("mu",)),
        gaussian("w", w, 0.5, terms=(Term(1.0, ("x",)),)),
    ]
    limits = {}
    if "bounded" in features:
        below = x < 0.2
        lower = np.where(below & (x > -1), -1.0, -np.inf)
        limits = {"known": np.where(below, np.nan, x), "lower": lower, "upper": np.where(below, 0.2, np.inf)}
    latents = [Latent("x", np.nan_to_num(w), **limits)]
    if "square" in features:
        eta, terms = eta - 0.3 * x**2, [*terms, Term("c", (Function(("x",), np.square),))]
        parameters.append(Parameter("c", WIDE))
    if "log_sd" in features:  # the reading's error grows with the level, and the spread of x differs between rows
        equations[0] = replace(equations[0], log_sd=(Term("e", (), np.arange(rows) % 3 - 1.0),))
        equations[1] = replace(equations[1], log_sd=(Term("g", ("x",), np.full(rows, 0.3)),))
        parameters += [Parameter(name, GaussianPrior(0, 0.3), start=0.1) for name in "eg"]
    if "binary" in features:
        flag = rng.binomial(1, 0.4, rows) * 1.0
        latents.append(Latent("f", np.full(rows, 0.4), known=np.where(np.arange(rows) % 2, flag, np.nan), classes=2))
        equations.append(Equation("f", BinomialLikelihood(), "f", np.ones((rows, 1)), ("p",)))
        eta, terms = eta + 0.5 * flag * x, [*terms, Term("d", ("f", "x"))]
        parameters += [Parameter("p", WIDE, "coefficient"), Parameter("d", WIDE)]
    if "cluster" in features:
        index, size = rng.permutation(rows) // 3, -(-rows // 3)
        eta, terms = eta + rng.normal(0, 0.8, size)[index], [*terms, Term(1.0, ("u",))]
        tables.append(Table("clusters", size, (gaussian("u", "u", "u_sd"),), (Latent("u", np.zeros(size)),)))
        links.append(Link("u", "u", index))
        parameters.append(Parameter("u_sd", SPREAD, "sd"))
    if "field" in features:
        index = np.arange(rows) % 6
        eta, terms = eta + 0.5 * np.sin(index), [*terms, Term(1.0, ("walk",))]
        links.append(Link("walk", "walk", index))
        fields.append(random_walk(6))
        parameters.append(Parameter("walk_sd", SPREAD, "sd"))
    equation, own = outcome(rng, family, eta, terms)
    tables.insert(0, Table("rows", rows, (*equations, equation), tuple(latents), tuple(links)))
    return Model((*parameters, *own), tuple(tables), tuple(fields))


def chained(family, features=(), count=5, hidden=0.3, far=0.0, rows=60):
    """Each of `count` incomplete values is regressed on a covariate and on those before it, and the outcome on all."""
    rng, latents, equations, earlier, links, tables, fields = np.random.default_rng(1), [], [], [], [], [], []
    design, common = np.column_stack([np.ones(rows), rng.normal(far, 1, rows)]), rng.normal(size=rows)

    def terms(owner, extra=()):
        return (*(Term(f"{owner}~{k}", (factor,), weight) for k, (factor, weight) in enumerate(earlier)), *extra)

    def incomplete(values):
        return np.where(rng.random(rows) < hidden, np.nan, values)

    for name in ("f", "g", "h") if "binary" in features else ():
        latents.append(Latent(name, np.full(rows, 0.4), known=incomplete(rng.binomial(1, 0.4, rows)), classes=2))
        equations.append(Equation(name, BinomialLikelihood(), name, design[:, :1], (f"{name}~a",), terms(name)))
        earlier.append((name, None))
    if "classes" in features:
        latents.append(Latent("k", np.ones(rows), known=incomplete(rng.integers(0, 3, rows)), classes=3))
        earlier += [(Function(("k",), lambda k, level=level: 1.0 * (k == level)), None) for level in (1, 2)]
    if "cluster" in features:
        tables.append(Table("clusters", 12, (gaussian("u", "u", "u_sd"),), (Latent("u", np.zeros(12)),)))
        links.append(Link("u", "u", np.arange(rows) % 12))
    if "field" in features:
        fields.append(random_walk(6))
        links.append(Link("walk", "walk", np.arange(rows) % 6))
    shared = [Term(1.0, (link.name,)) for link in links]
    for name in (f"z{k}" for k in range(count)):
        z = rng.normal(0.8 * common, 0.6)
        known, limits = incomplete(z), {}
        if "bounded" in features and name != "z0":
            below = z < -0.2
            lower = np.where(below & (z > -1) & (name == "z1"), -1.0, -np.inf)
            known, limits = np.where(below, np.nan, z), {"lower": lower, "upper": np.where(below, -0.2, np.inf)}
        latents.append(Latent(name, np.nan_to_num(known, nan=-0.3), known=known, **limits))
        own = {"coefficients": (f"{name}~a", f"{name}~b"), "terms": terms(name, shared if name == "z1" else ())}
        equations.append(gaussian(name, name, f"{name}_sd", design=design, **own))
        earlier.append((name, np.full(rows, 0.5) if name == "z2" else None))
    curved = [Term("c", (Function(("z0",), np.square),))] * ("square" in features)
    equations.append(outcome(rng, family, 0.5 * common, terms("y", shared + curved))[0])
    tables.insert(0, Table("rows", rows, tuple(equations), tuple(latents), tuple(links)))
    scalars = {s for table in tables for e in table.equations for s in e.scalars if isinstance(s, str)}
    scalars |= {s for field in fields for s in field.parameters}
    spreads = {name for name in scalars if name.endswith(("_sd", "sigma"))}
    parameters = (Parameter(s, SPREAD, "sd") if s in spreads else Parameter(s, WIDE) for s in sorted(scalars))
    return Model(tuple(parameters), tuple(tables), tuple(fields))
