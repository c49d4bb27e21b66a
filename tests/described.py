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
