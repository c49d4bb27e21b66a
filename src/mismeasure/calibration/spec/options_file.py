"""The arguments of `calibrate`, written in TOML."""

import inspect
from typing import Any

from mismeasure.calibration.fitting import calibrate
from mismeasure.calibration.spec.options import Method
from mismeasure.exceptions import ModelError
from mismeasure.study.data.files.reading import PathLike
from mismeasure.study.spec.model_file import NUMBERS, TABLE, read_settings, within

ANY = (str, int, float, bool), "text, a number, true or false"
KEYS: dict[str, tuple[tuple[type, ...], str]] = {
    name: TABLE if name in ("methods", "share", "priors") else ANY for name in inspect.signature(calibrate).parameters
}
KEYS["allow_values"] = NUMBERS
del KEYS["data"]


def read_options(path: PathLike) -> dict[str, Any]:
    with within(str(path)):
        options = read_settings(path, KEYS)
        for name, own in options.get("methods", {}).items():
            with within(f"[methods.{name}]"):
                if not isinstance(own, dict):
                    raise ModelError(f"it must be a table of options, not {own!r}.")
                options["methods"][name] = Method(**own)
    return options
