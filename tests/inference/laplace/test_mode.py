"""What the search for a mode says when there is none."""

import pickle

import numpy as np
import pytest

import mismeasure as mm
from mismeasure.exceptions import NoModeError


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
