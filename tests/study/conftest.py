import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def data():
    """One table with a column for every design. `truth` is the true x."""
    rng, rows = np.random.default_rng(1), 120
    z, site = rng.normal(size=rows), np.repeat(np.arange(12), 10)
    x = 5 + 0.5 * z + rng.normal(size=rows)
    smoker = rng.binomial(1, 0.4, rows)

    def noisy(values, sd=0.5, absent=0.0):
        return np.where(rng.random(rows) < absent, np.nan, values + sd * rng.normal(size=rows))

    columns = {
        "truth": x,
        "z": z,
        "site": site,
        "g": rng.choice(["a", "b", "c"], rows),
        "h": rng.choice(["u", "v"], rows),
        "y": noisy(x - z),
        "d": rng.binomial(1, 0.5, rows),
        "count": rng.poisson(3, rows),
        "t": rng.exponential(size=rows) + 0.1,
        "w1": noisy(x),
        "w2": noisy(x, absent=0.3),
        "v1": noisy(z * z + 5),
        "v2": noisy(z * z + 5),
        "q": noisy(2 + 0.7 * x, absent=0.2),
        "m": noisy(1 - x),
        "gold": noisy(x, 0, 0.6),
        "se": rng.uniform(0.2, 0.6, rows),
        "dose": rng.normal(size=12)[site],
        "below": x < 4.5,
        "level": np.where(x < 4.5, np.nan, x),
        "smoke": noisy(smoker, 0, 0.3),
        "test": np.abs(smoker - rng.binomial(1, 0.15, rows)),
    }
    return pd.DataFrame(columns)


class Point:
    """Random values of a description's parameters and latents, and its equations evaluated there, term by term."""

    def __init__(self, model, **chosen):
        rng, self.model = np.random.default_rng(2), model
        self.p = {p.name: rng.uniform(0.55, 0.9) if p.is_free else p.prior for p in model.parameters} | chosen
        for derived in model.derived:
            self.p[derived.name] = derived.function(*(self.p[name] for name in derived.inputs))
        self.latents = {v.name: v for table in model.tables for v in table.latents}
        self.v = {field.name: rng.normal(size=field.size) for field in model.fields}
        for name, latent in self.latents.items():
            size = len(latent.guess)
            value = rng.binomial(1, 0.5, size) if latent.classes else latent.guess + 0.1 * rng.normal(size=size)
            self.v[name] = value if latent.known is None else np.where(np.isnan(latent.known), value, latent.known)

    def _scalar(self, scalar):
        if isinstance(scalar, tuple):
            return np.array([[self.p[name] for name in scalar]])
        return self.p[scalar] if isinstance(scalar, str) else scalar

    def _equations(self):
        return {equation.name: (table, equation) for table in self.model.tables for equation in table.equations}

    def predictor(self, name="outcome"):
        table, equation = self._equations()[name]
        values = {v.name: self.v[v.name] for v in table.latents} | {
            k.name: self.v[k.source][k.index] for k in table.links
        }
        eta = np.zeros(table.rows) if equation.offset is None else equation.offset.copy()
        if equation.design is not None:
            eta += equation.design @ [self.p[name] for name in equation.coefficients]
        for term in equation.terms:
            product = self._scalar(term.coefficient) * (1 if term.weight is None else term.weight)
            for f in term.factors:
                product = product * (
                    values[f] if isinstance(f, str) else f.evaluate(*map(values.get, f.variables), *f.columns)
                )
            eta += product
        return eta

    def log_density(self, without=("outcome",)):
        total = 0.0
        for name, (_, equation) in self._equations().items():
            if name not in without:
                y = self.v[equation.response] if isinstance(equation.response, str) else equation.response
                state = equation.likelihood.columns(y.astype(float))
                state |= {key: self._scalar(value) for key, value in equation.hyperparameters.items()}
                state = equation.likelihood.prepare(state)
                rows = equation.likelihood.log_density(self.predictor(name), state) + equation.likelihood.constant(
                    state
                )
                total += rows[..., ~np.isnan(state["y"])].sum()
        return total


@pytest.fixture
def point():
    return Point
