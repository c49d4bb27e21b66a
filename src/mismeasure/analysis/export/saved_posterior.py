"""The parameters' posterior as part of a file, with a fingerprint of the model that it belongs to."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from mismeasure.exceptions import DataError
from mismeasure.inference import Approximation, Coordinates, LogPosterior, Resolution, make_plan
from mismeasure.model.description import Model
from mismeasure.results.core import computing
from mismeasure.results.posterior import Posterior
from mismeasure.storage.netcdf import Stored

SAME_DENSITY = 1e-3  # for each row: far above the differences between quadrature rules


def posterior_content(posterior: Posterior) -> dict[str, Any]:
    return {
        "parameters": list(posterior.model.parameters),
        "summary": posterior.summary(),
        "posterior": {entry.name: getattr(posterior.approximation, entry.name) for entry in fields(Approximation)},
        "resolution": posterior.target.resolution._asdict(),
        "record": posterior.record,
        "log_density": _log_density(posterior),
        "strategy": _strategy(posterior.target),
    }


def require_same_parameters(stored: Stored, content: Mapping[str, Any], model: Model) -> None:
    if {parameter.name for parameter in content["parameters"]} != {parameter.name for parameter in model.parameters}:
        raise _changed(stored)


def restored_posterior(stored: Stored, content: Mapping[str, Any], model: Model, rows: int) -> Posterior:
    """`model` has been compiled again, and given the saved parameters."""
    target = LogPosterior(model, content["strategy"])
    target.resolution = Resolution(**content["resolution"])
    posterior = Posterior(target, Approximation(**content["posterior"]), content["record"])
    is_same = np.allclose(posterior.summary(), content["summary"], rtol=1e-6, atol=0)
    if not (is_same and abs(_log_density(posterior) - content["log_density"]) < SAME_DENSITY * rows):
        raise _changed(stored)
    return posterior


def _changed(stored: Stored) -> DataError:
    return DataError(
        f"{stored.path} was saved by mismeasure {stored.software_version}, and this release builds a different model "
        "from it. Load it with that release, or fit again."
    )


def _strategy(target: LogPosterior) -> str:
    """The Laplace strategy shows in the values that it adds to the field."""
    usual = make_plan(target.model, Coordinates(target.model), "units").sources
    return "units" if len(usual) == len(target.plan.sources) else "laplace"


def _log_density(posterior: Posterior) -> float:
    """At the design point of most weight: a fingerprint of the model and its data."""
    approximation = posterior.approximation
    with computing():
        return float(posterior.target.evaluate(approximation.means[[approximation.weights.argmax()]], False)[0][0])
