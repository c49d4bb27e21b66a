"""Studies to time, read from a folder or generated, and the analysis that is timed."""

import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mismeasure as mm
from speed.recipes.simulate import model, model_file, outcome, some

Arguments = dict[str, Any]  # those of mm.fit
Design = Callable[..., tuple[dict, dict]]  # from a generator and `n` rows to a model file's contents and the columns


@cache
def _scratch() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory()


def new_folder() -> Path:
    """An empty folder, removed when the process ends."""
    return Path(tempfile.mkdtemp(dir=_scratch().name))


def read(folder: Path) -> Arguments:
    """Real data are fitted as written, as their references and their peers' times are."""
    adapt = folder.parent.name != "public"
    return {"data": pd.read_csv(folder / "data.csv"), **mm.read_model(folder / "model.toml"), "adapt": adapt}


def _write_model(design: Design, rows: int, seed: Any, priors: bool, folder: Path) -> pd.DataFrame:
    spec, columns = design(np.random.default_rng(seed), n=rows)
    (folder / "model.toml").write_text(model_file(spec, priors))
    if "graph" in columns:
        columns.pop("graph").to_csv(folder / "graph.csv", index=False)
    return pd.DataFrame(columns)


def generate(design: Design, rows: int, seed: Any) -> Arguments:
    """A study under the default priors."""
    with tempfile.TemporaryDirectory() as scratch:
        data = _write_model(design, rows, seed, False, Path(scratch))
        return {"data": data, **mm.read_model(Path(scratch, "model.toml"))}


def write(design: Design, rows: int, seed: Any, priors: bool = False) -> Path:
    """A folder like those of the reference cases."""
    folder = new_folder()
    _write_model(design, rows, seed, priors, folder).to_csv(folder / "data.csv", index=False, float_format="%.8g")
    return folder


def analyse(arguments: Arguments) -> tuple[Any, pd.DataFrame, dict[str, pd.DataFrame]]:
    """The whole analysis as a user runs it, from a data frame to both tables."""
    fit = mm.fit(**arguments)
    return fit, fit.summary(), {name: fit.true_values(name) for name in arguments.get("errors") or {}}


def slope_error(summary: pd.DataFrame, truth: float) -> float:
    """In posterior sds. A fast wrong answer is a failure."""
    error = float(abs(summary.loc["x", "mean"] - truth) / summary.loc["x", "sd"])
    if not error <= 4:
        raise ArithmeticError(f"The slope is {summary.loc['x', 'mean']:.4f} where the truth is {truth}.")
    return error


def cohort(
    rng: np.random.Generator, n: int, family: str = "binomial", covariates: int = 2, levels: int = 0
) -> tuple[dict, dict]:
    """Replicates of x in half the rows, exact covariates from z on, and a random intercept if there are `levels`.

    The slope of x is 1. Its exposure model is the default one, which holds every exact covariate.
    """
    exact = {"z": rng.normal(size=n)} | {f"z{k}": rng.normal(size=n) for k in range(2, covariates)}
    x, group = 0.5 * exact["z"] + rng.normal(size=n), np.arange(n) % max(levels, 1)
    eta = -0.5 + x - 0.6 * exact["z"] + 0.1 * sum(exact.values())
    eta += rng.normal(0, 0.5, levels)[group] if levels else 0
    right = " + ".join(["x", *exact] + ["(1 | id)"] * bool(levels))
    spec = model(family, right, x={"kind": "classical", "measured": ["w1", "w2"]})
    w1, w2 = x + 0.7 * rng.normal(size=(2, n))
    return spec, outcome(rng, family, eta) | exact | {"w1": w1, "w2": some(rng, w2, 0.5), "id": group}
