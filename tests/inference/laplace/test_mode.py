"""The search for a mode: what it costs, and what it says when there is none."""

import pickle

import numpy as np
import pytest

import mismeasure as mm
from mismeasure.exceptions import NoModeError
from mismeasure.inference import LogPosterior, find_mode
from mismeasure.model.description import Equation, Model, Table
from mismeasure.model.likelihoods import PoissonLikelihood
from mismeasure.model.parameters import Parameter


@pytest.mark.parametrize("level", [0, 8, 1e6])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("seed", range(4))
def test_an_exact_fit_is_named(seed, unit, level):
    rng = np.random.default_rng(seed)
    x = [np.arange(20.0), rng.integers(0, 2, 30), rng.normal(size=8), rng.normal(50, 1, 500)][seed]
    with pytest.raises(mm.ConvergenceError, match=r"'sigma'.*fit the data exactly"):
        mm.fit("y ~ x", {"x": x, "y": unit * (level + 2 * x)})


@pytest.mark.parametrize(("level", "noise"), [(1, 1e-8), (1e6, 1e-3)])
def test_a_very_close_fit_is_not_an_exact_one(level, noise):
    x, error = np.random.default_rng(0).normal(size=(2, 200))
    fit = mm.fit("y ~ x", {"x": x, "y": level + x + noise * error})
    assert fit.summary().loc["sigma", "mean"] == pytest.approx(noise * error.std(), rel=0.02)


def test_the_refusal_keeps_its_fields_in_a_pickle():
    with pytest.raises(NoModeError) as caught:
        mm.fit("y ~ x", {"x": np.arange(20.0), "y": 2 * np.arange(20.0) + 1})
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.parameter, copy.is_exact_fit, str(copy)) == ("sigma", True, str(caught.value))


def test_a_failure_to_factorise_becomes_a_refusal(monkeypatch):
    def fail(*_):
        raise np.linalg.LinAlgError

    monkeypatch.setattr(np.linalg, "eigh", fail)
    with pytest.raises(mm.ConvergenceError, match="singular to rounding"):
        mm.fit("y ~ x", {"x": np.arange(20.0), "y": np.sin(np.arange(20.0))})


def test_a_wide_model_whose_hessian_barely_changes_measures_it_once():
    rng, size = np.random.default_rng(0), 80
    design = rng.normal(size=(3000, size))
    y = rng.poisson(np.exp(2 + design @ rng.normal(0, 0.02, size))) * 1.0
    names = tuple(f"b{k}" for k in range(size))
    equation = Equation("y", PoissonLikelihood(), y, design, names, offset=np.full(3000, 2.0))
    parameters = tuple(Parameter(name, mm.GaussianPrior(0, 1), "coefficient") for name in names)
    target = LogPosterior(Model(parameters, (Table("rows", 3000, (equation,)),)))
    mode = find_mode(target)
    assert mode.iterations and target.evaluations < 1.3 * size
    information = (design.T * np.exp(2 + design @ mode.point)) @ design + np.eye(size)
    assert np.linalg.norm(mode.basis, axis=1) == pytest.approx(np.sqrt(np.diag(np.linalg.inv(information))), rel=0.05)
