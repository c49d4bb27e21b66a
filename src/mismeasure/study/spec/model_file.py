"""Models written in TOML. A model file is data: it names constructors from fixed lists and runs no code."""

import inspect
import tomllib
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import mismeasure
from mismeasure.exceptions import MismeasureError, ModelError, suggest
from mismeasure.model import components, priors
from mismeasure.options import checked_options
from mismeasure.study.data.files.reading import PathLike, read_data, read_graph
from mismeasure.study.families.registry import FAMILIES
from mismeasure.study.spec import error_models
from mismeasure.study.survey.design import Survey

LARGEST_FILE = 1_000_000
DEEPEST = 6

ERRORS = {name.lower(): make for name, make in error_models.CONSTRUCTORS.items()}
EFFECTS = {
    name.lower(): getattr(components, name)
    for name in ("IID", "RW1", "RW2", "AR1", "Besag", "BYM2", "Generic", "Matern")
}
PRIORS: dict[str, Any] = {
    "gaussian": priors.GaussianPrior,
    "gamma_precision": priors.GammaPrecision,
    "pc_precision": priors.PCPrecision,
    "pc_range": priors.PCRange,
    "lognormal": priors.LogNormalPrior,
    "beta": priors.BetaPrior,
}
TAKE_PRIORS = {
    "sd",
    "berkson_sd",
    "intercept",
    "slope",
    "sensitivity",
    "specificity",
    "rho",
    "phi",
    "range",
    "group_prior",
}
FILES: dict[str, Callable[[Path], Any]] = {
    "graph": read_graph,
    "readings": read_data,
    "external": read_data,
    "calibration": lambda path: mismeasure.load(path),  # looked up on use: `load` is built on this layer
}

TEXT, TABLE, COLUMN = ((str,), "text in quotes"), ((dict,), "a table"), ((str, int, float), "a column or a number")
WHOLE, NUMBERS = ((int,), "a whole number"), ((list, int, float), "a list of numbers")
KEYS: dict[str, tuple[tuple[type, ...], str]] = {
    "formula": TEXT,
    "family": ((str, dict), 'a name in quotes, or a table such as { kind = "binomial", link = "probit" }'),
    "errors": TABLE,
    "effects": TABLE,
    "priors": TABLE,
    "trials": COLUMN,
    "offset": COLUMN,
    "missing": TEXT,
    "method": TEXT,
    "adapt": ((bool,), "true or false"),
    "correlated_errors": TABLE,
    "pieces": ((int, str), "a whole number or 'auto'"),
    "allow_values": NUMBERS,
    "design": TABLE,
    "seed": WHOLE,
    "int_strategy": TEXT,
    "strategy": TEXT,
}


@checked_options
def read_model(path: PathLike) -> dict[str, Any]:
    """The keyword arguments of `fit`, all but the data. Paths inside the file are relative to it."""
    path = Path(path).expanduser()
    with within(str(path)):
        model = read_settings(path, KEYS)
        if "formula" not in model:
            raise ModelError('it needs a formula, such as formula = "y ~ x + z".')
        if "design" in model:
            with within("[design]"):
                model["design"] = _construct({"kind": "survey"} | model["design"], {"survey": Survey}, path.parent)
        if isinstance(model.get("family"), dict):
            with within("`family`"):
                model["family"] = _construct(model["family"], FAMILIES, path.parent)
        for section, kinds in (("errors", ERRORS), ("effects", EFFECTS)):
            for name, options in model.get(section, {}).items():
                with within(f"[{section}.{name}]"):
                    model[section][name] = _construct(options, kinds, path.parent)
        if "correlated_errors" in model:
            with within("[correlated_errors]"):
                model["correlated_errors"] = dict(map(_correlation, model["correlated_errors"].items()))
    return model


def _correlation(entry: tuple[str, Any]) -> tuple[tuple[str, ...], Any]:
    """The key is two names with a comma between. An empty table asks for the default prior."""
    key, value = entry
    return tuple(name.strip() for name in key.split(",")), value if isinstance(value, str) else _prior(
        value
    ) if value != {} else None


def read_settings(path: PathLike, keys: Mapping[str, tuple[tuple[type, ...], str]]) -> dict[str, Any]:
    """A TOML file that has only these keys, each of its own type, with its "priors" built."""
    settings = _parse(Path(path).expanduser())
    _require_known(settings, keys, "key")
    for key, value in settings.items():
        _require_type(value, keys[key], f"`{key}`")
    for name, value in settings.get("priors", {}).items():
        with within(f"the prior of {name!r}"):
            settings["priors"][name] = _prior(value)
    return settings


@contextmanager
def within(place: str) -> Iterator[None]:
    try:
        yield
    except MismeasureError as error:
        raise type(error)(f"{place}: {error}") from None


def _parse(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(LARGEST_FILE + 1)
    except UnicodeError:
        raise ModelError("a model file is UTF-8 text, and this is not.") from None
    except (OSError, ValueError) as error:
        raise ModelError(f"it cannot be opened ({getattr(error, 'strerror', error)}).") from None
    if len(text) > LARGEST_FILE:
        raise ModelError(f"a model file holds at most {LARGEST_FILE:,} characters. Is this the data file?")
    try:
        model = tomllib.loads(unicodedata.normalize("NFC", text))
    except (ValueError, RecursionError) as error:
        raise ModelError(f"it is not valid TOML: {error}.") from None
    _require_plain(model, DEEPEST)
    return model


def _require_plain(value: Any, depth: int) -> None:
    if depth < 0:
        raise ModelError(f"its tables and lists are nested more than {DEEPEST} deep.")
    if isinstance(value, int) and abs(value) >= 2**63:
        raise ModelError("it holds a whole number of more than 18 digits.")
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _require_plain(item, depth - 1)


def _require_known(given: Collection[str], known: Collection[str], what: str) -> None:
    for name in given:
        if name not in known:
            raise ModelError(f"there is no {what} {name!r}. {suggest(name, known)}")


def _require_type(value: Any, wanted: tuple[tuple[type, ...], str], what: str) -> None:
    if type(value) not in wanted[0]:
        raise ModelError(f"{what} must be {wanted[1]}, not {value!r}.")


def _construct(options: Any, kinds: Mapping[str, Callable[..., Any]], folder: Path) -> Any:
    _require_type(options, TABLE, "it")
    kind = options.pop("kind", None)
    if not isinstance(kind, str):
        raise ModelError(f"it needs a `kind`: one of {', '.join(map(repr, kinds))}.")
    _require_known([kind.lower()], kinds, "kind")
    make = kinds[kind.lower()]
    accepted = {key: one for key, one in inspect.signature(make).parameters.items() if key != "name"}
    for key in options:
        if key in KEYS and key not in accepted:
            raise ModelError(f"`{key}` belongs at the top of the file, above the first [table].")
    _require_known(options, accepted, f"{kind} option")
    for key, parameter in accepted.items():
        if parameter.default is parameter.empty and key not in options:
            raise ModelError(f"the kind {kind!r} needs `{key}`.")
    return make(**{key: _option(key, value, folder) for key, value in options.items()})


def _option(key: str, value: Any, folder: Path) -> Any:
    if key in FILES and not (key == "graph" and isinstance(value, list)):
        _require_type(value, ((str,), "the path of a file"), f"`{key}`")
        return FILES[key](folder / Path(value).expanduser())
    if key == "field":
        return _construct(value, EFFECTS, folder)
    if key == "mesh":
        return _mesh(value, folder)
    if key == "index":
        _require_type(value, TEXT, "`index`")
    if key in ("levels", "group_levels", "replicate_levels", "graph"):
        rows = value if key == "graph" else [value]
        if not all(isinstance(row, list) and all(isinstance(one, str | int | float) for one in row) for row in rows):
            raise ModelError(f"`{key}` must list levels, as numbers or text, not {value!r}.")
    return _prior(value) if key in TAKE_PRIORS and isinstance(value, dict) else value


def _mesh(files: Any, folder: Path) -> components.Mesh:
    wanted = (dict,), 'a table of files, such as { vertices = "v.csv", triangles = "t.csv" }'
    _require_type(files, wanted, "`mesh`")
    _require_known(files, ("vertices", "triangles"), "part of a mesh")
    for part in {"vertices", *files}:
        _require_type(files.get(part), ((str,), "the path of a file"), f"the mesh's `{part}`")
    return components.Mesh(**{part: read_data(folder / Path(path).expanduser()) for part, path in files.items()})


def _prior(value: Any) -> priors.Prior | float:
    """A number, { fixed = number }, { gaussian = [mean, sd] } or { gaussian = { mean = , sd = } }, and so on."""
    if not isinstance(value, dict):
        value = {"fixed": value}
    if len(value) != 1:
        raise ModelError("a prior is a number, or one law with its arguments, such as { gaussian = [0, 10] }.")
    _require_known(value, [*PRIORS, "fixed"], "prior")
    ((law, arguments),) = value.items()
    if law == "fixed":
        _require_type(arguments, ((int, float), "a number"), "a fixed value")
        return float(arguments)
    names = [field.name for field in fields(PRIORS[law])]
    if isinstance(arguments, dict):
        _require_known(arguments, names, f"{law} argument")
        arguments = [arguments[name] for name in names if name in arguments]
    if not isinstance(arguments, list) or [type(one) in (int, float) for one in arguments] != [True] * len(names):
        raise ModelError(f"{law} takes the numbers [{', '.join(names)}], not {arguments!r}.")
    return PRIORS[law](*arguments)
