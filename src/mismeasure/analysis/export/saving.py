"""A fit as the contents of a file: what was asked, the columns that were read, and the parameters' posterior.

Loading compiles the study again, so that the file needs no code, and checks that the result is the same model.

The content has the `arguments`, `seed` and `strategy` of the fit; the index and columns of its `data`; its `parameters`
with their priors, so that it keeps its defaults; its `posterior`, `resolution` and `record`; its `widenings` and any
`imputer`; and a `summary` and `log_density` that loading must reproduce.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from mismeasure.analysis.export import version_1
from mismeasure.analysis.export.saved_call import SavedCall
from mismeasure.analysis.export.saved_columns import Columns, Restored, used_cells
from mismeasure.analysis.export.saved_posterior import posterior_content, require_same_parameters, restored_posterior
from mismeasure.analysis.loading import KINDS
from mismeasure.calibration.model.covariate import STORED
from mismeasure.model.components import Mesh
from mismeasure.model.parameters import Parameter
from mismeasure.results.posterior import Posterior
from mismeasure.storage import netcdf
from mismeasure.storage.atomic import PathLike
from mismeasure.study.families.registry import BUILT_IN, FAMILIES
from mismeasure.study.spec.error_models import CONSTRUCTORS
from mismeasure.study.spec.model_file import EFFECTS, PRIORS
from mismeasure.study.study import Study, compile_study
from mismeasure.study.survey.design import Survey

Fitted = tuple[Study, Posterior]

KIND = "fit"


def save(fits: Sequence[Fitted], seed: int | None, path: PathLike) -> None:
    """`fits` has the one that is reported, and then any that imputes for it."""
    reported, *imputer = (study_content(study) | posterior_content(posterior) for study, posterior in fits)
    data = used_cells(fits[0][0].rows.source)
    netcdf.write(path, KIND, KINDS[KIND][0], {"data": data, **reported, "seed": seed, "imputer": imputer})


def study_content(study: Study) -> dict[str, Any]:
    return {
        "arguments": _arguments(study),
        "parameters": list(study.model.parameters),
        "widenings": study.widenings,
    }


def _arguments(study: Study) -> dict[str, Any]:
    specification, errors = study.specification, {}
    for name, error in specification.written["errors"].items():
        tables = {} if error.readings is None else {"readings": used_cells(study.long_tables[name])}
        tables |= {} if error.external is None else {"external": used_cells(study.variables[name].samples[1].source)}
        errors[name] = SavedCall(error.constructor.__name__, error.stated | tables)
    family = SavedCall(study.family.name, asdict(study.family)) if type(study.family) in BUILT_IN else study.family
    options = {
        key: getattr(specification, key)
        for key in ("effects", "priors", "missing", "allow_values", "correlated_errors")
    }
    options |= {"design": asdict(specification.design)} if specification.design else {}
    formula = specification.formula.text
    return {"formula": formula, "family": family, **options, **specification.written, "errors": errors}


def read_content(stored: netcdf.Stored, classes: Iterable[type]) -> dict[str, Any]:
    known = [Columns, SavedCall, Parameter, *STORED, *PRIORS.values(), *EFFECTS.values(), Mesh, *classes]
    return stored.content([*known, *version_1.CLASSES])


def restore(stored: netcdf.Stored, classes: Iterable[type]) -> tuple[list[Fitted], int | None]:
    content, fits = read_content(stored, classes), []
    for part in (content, *content.get("imputer", ())):
        study = restored_study(stored, content["data"], part)
        fits.append((study, restored_posterior(stored, part, study.model, study.rows.frame.rows)))
    return fits, content["seed"]


def restored_study(stored: netcdf.Stored, data: Columns, content: dict[str, Any]) -> Study:
    arguments = version_1.arguments(content) if stored.version == 1 else content["arguments"]
    study, parameters = _compile(data, arguments, stored.version), content["parameters"]
    if stored.version == 1 and (restated := version_1.with_old_defaults(arguments, study, parameters)):
        study = _compile(data, restated, stored.version)
    require_same_parameters(stored, content, study.model)
    return replace(study.with_parameters(parameters), widenings=content.get("widenings", ()))


def _compile(data: Columns, arguments: dict[str, Any], version: int) -> Study:
    errors, family = {}, arguments["family"]
    for name, call in arguments["errors"].items():
        options = {k: Restored(v, version) if isinstance(v, Columns) else v for k, v in call.options.items()}
        errors[name] = CONSTRUCTORS[call.constructor](**options)
    if isinstance(family, SavedCall):
        family = FAMILIES[family.constructor](**family.options)
    arguments = arguments | ({"design": Survey(**arguments["design"])} if "design" in arguments else {})
    return compile_study(
        data=Restored(data, version), is_checked=False, **{**arguments, "errors": errors, "family": family}
    )
