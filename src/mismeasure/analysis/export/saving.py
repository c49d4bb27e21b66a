"""A fit as the contents of a file: what was asked, the columns that were read, and the parameters' posterior.

Loading compiles the study again, so that the file needs no code, and checks that the result is the same model.
"""

from collections.abc import Iterable
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mismeasure.analysis.arguments import computing
from mismeasure.analysis.export.saved_columns import Columns, Restored, used_cells
from mismeasure.analysis.loading import KINDS
from mismeasure.calibration.model.covariate import STORED
from mismeasure.exceptions import DataError
from mismeasure.inference import Approximation, Coordinates, LogPosterior, Resolution, make_plan
from mismeasure.model.parameters import Parameter
from mismeasure.results.posterior import Posterior
from mismeasure.storage import netcdf
from mismeasure.storage.atomic import PathLike
from mismeasure.study.spec.error_models import ErrorModel
from mismeasure.study.spec.model_file import EFFECTS, PRIORS
from mismeasure.study.study import Study, compile_study

if TYPE_CHECKING:
    from mismeasure.analysis.result import Fit

KIND = "fit"
SAME_DENSITY = 1e-3  # for each row: far above the differences between quadrature rules


def save(fit: "Fit", path: PathLike) -> None:
    study, posterior = fit.study, fit.posterior
    content = {
        "data": used_cells(study.rows.source),
        "arguments": _arguments(study),
        "parameters": list(study.model.parameters),
        "summary": posterior.summary(),
        "posterior": {entry.name: getattr(posterior.approximation, entry.name) for entry in fields(Approximation)},
        "resolution": posterior.target.resolution._asdict(),
        "record": posterior.record,
        "log_density": _log_density(posterior),
        "seed": fit.seed,
        "strategy": _strategy(posterior.target),
    }
    netcdf.write(path, KIND, KINDS[KIND][0], content)


def _arguments(study: Study) -> dict[str, Any]:
    specification, errors = study.specification, {}
    for name, error in specification.written["errors"].items():
        readings = None if error.readings is None else used_cells(study.builder.long_tables[name])
        external = None if error.external is None else used_cells(study.variables[name].samples[1].sheet.frame)
        errors[name] = replace(error, readings=readings, external=external)
    keys = ("family", "effects", "priors", "missing", "pieces", "allow_values")
    options = {key: getattr(specification, key) for key in keys}
    return {"formula": specification.formula.text, **options, **specification.written, "errors": errors}


def _strategy(target: LogPosterior) -> str:
    """The Laplace strategy shows in the values that it adds to the field."""
    usual = make_plan(target.model, Coordinates(target.model), "units").sources
    return "units" if len(usual) == len(target.plan.sources) else "laplace"


def _log_density(posterior: Posterior) -> float:
    """At the design point of most weight: a fingerprint of the model and its data."""
    approximation = posterior.approximation
    with computing():
        return float(posterior.target.evaluate(approximation.means[[approximation.weights.argmax()]], False)[0][0])


def restore(stored: netcdf.Stored, classes: Iterable[type]) -> "Fit":
    from mismeasure.analysis.result import Fit

    content = stored.content([Columns, ErrorModel, Parameter, *STORED, *PRIORS.values(), *EFFECTS.values(), *classes])
    study, parameters = _compile(content["data"], content["arguments"], stored.version), content["parameters"]
    changed = DataError(
        f"{stored.path} was saved by mismeasure {stored.software_version}, and this release builds a different model "
        "from it. Load it with that release, or fit again."
    )
    if [parameter.name for parameter in parameters] != list(study.builder.parameters):
        raise changed
    study = _with_parameters(study, parameters)
    target = LogPosterior(study.model, content["strategy"])
    target.resolution = Resolution(**content["resolution"])
    posterior = Posterior(target, Approximation(**content["posterior"]), content["record"])
    is_same = np.allclose(posterior.summary(), content["summary"], rtol=1e-6, atol=0)
    if not (is_same and abs(_log_density(posterior) - content["log_density"]) < SAME_DENSITY * study.rows.frame.rows):
        raise changed
    return Fit(study, posterior, content["seed"])


def _compile(data: Columns, arguments: dict[str, Any], version: int) -> Study:
    for name, error in arguments["errors"].items():
        tables = {key: Restored(table, version) for key in ("readings", "external") if (table := getattr(error, key))}
        arguments["errors"][name] = replace(error, **tables)
    return compile_study(data=Restored(data, version), **arguments)


def _with_parameters(study: Study, parameters: list[Parameter]) -> Study:
    """A fit keeps the default priors that it was made with."""
    for parameter in parameters:
        study.builder.parameters[parameter.name] = study.builder.learnt["parameter", parameter.name] = parameter
    return replace(study, model=study.builder.model())
