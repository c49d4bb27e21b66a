"""Calibrate methods and readers against a reference, and apply the result.

Each READINGS file is a substudy, with one row for each reading and the columns subject, method, value and, if
there are readers, reader:

  mismeasure calibrate machine.csv reread.csv --reference toshiba --out calibration.nc
  mismeasure calibrate --saved calibration.nc --apply cohort.csv --calibrated cohort_calibrated.csv

An options file holds any argument of mismeasure.calibrate:

  variance = "power"
  share = { "reread~error_sd" = "toshiba~error_sd" }

  [methods.original]
  readers = "random"
"""

from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import mismeasure
from mismeasure.command.inputs import add_reading_options, read_table
from mismeasure.command.output import print_json, records
from mismeasure.exceptions import DataError, ModelError

ROLES = {
    "subject": "whose each reading is (default: subject)",
    "method": "the machine, assay or protocol (default: method)",
    "value": "the reading (default: value)",
    "reader": "who read it (default: reader, if there is one)",
    "study": "the substudy, where one file holds several",
    "occasion": "marks the readings of a subject that were taken at one time",
}
SETTINGS = {
    "readers": (("fixed", "random", "none"), "the readers' effects (default: fixed)"),
    "variance": (("constant", "power"), "the error variance: constant (default), or a power of the mean"),
    "estimator": (("bayes", "ml"), "Bayesian (default), or maximum likelihood"),
}
FITTING = ("reference", *ROLES, *SETTINGS, "subject_effects")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("readings", metavar="READINGS", nargs="*", help="a data file for each substudy")
    parser.add_argument("--saved", metavar="FILE", help="use a saved calibration in place of READINGS")
    model = parser.add_argument_group("the model", argument_default=SUPPRESS)
    model.add_argument("--reference", metavar="NAME", help="the method whose scale the others are put on")
    for name, (choices, text) in SETTINGS.items():
        model.add_argument(f"--{name}", choices=choices, help=text)
    text = "leave out method-by-subject effects, even where replicates can show them"
    model.add_argument("--no-subject-effects", dest="subject_effects", action="store_false", help=text)
    model.add_argument("--options", metavar="FILE", default=None, help="a TOML file; flags override it")
    columns = parser.add_argument_group("the columns", argument_default=SUPPRESS)
    for name, text in ROLES.items():
        columns.add_argument(f"--{name}", metavar="COLUMN", help=text)
    _add_outputs(parser)
    add_reading_options(parser)


def _add_outputs(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("results")
    group.add_argument("--json", action="store_true", help="print the estimates as JSON, and nothing else")
    group.add_argument("--out", metavar="FILE", help="save the calibration")
    group.add_argument("--plots", metavar="FOLDER", help="write the identity, Bland-Altman and residual plots there")
    group.add_argument("--apply", metavar="FILE", help="further readings to calibrate, with the same columns")
    group.add_argument("--calibrated", metavar="FILE", help="the CSV file to write them to, with their intervals")
    text = "the inverse regression (default), or the posterior of the true value"
    group.add_argument("--kind", choices=("inverse", "posterior"), default="inverse", help=text)


def run(arguments: Namespace) -> None:
    _check_outputs(arguments)
    new = read_table(arguments.apply, arguments) if arguments.apply else None
    calibration = _load(arguments) if arguments.saved else _fit(arguments)
    if arguments.out:
        calibration.save(arguments.out)
    if new is not None:
        _write_calibrated(new, calibration.apply(new, arguments.kind), arguments)
    if arguments.plots:
        _write_plots(calibration, Path(arguments.plots).expanduser())
    if arguments.json:
        print_json({"reference": calibration.reference, "parameters": records(calibration.summary())})
    else:
        print(calibration.describe(new))


def _check_outputs(arguments: Namespace) -> None:
    from mismeasure.storage.atomic import writable

    if bool(arguments.apply) != bool(arguments.calibrated):
        raise ModelError("--apply and --calibrated go together: the readings to calibrate, and the file to write.")
    taken = [
        Path(name).expanduser().resolve()
        for name in (*arguments.readings, arguments.saved, arguments.apply, arguments.options)
        if name
    ]
    for name in filter(None, (arguments.out, arguments.calibrated)):
        if (target := writable(name)) in taken:
            raise DataError(f"{name} is named twice, and would be overwritten. Choose another name for the output.")
        taken.append(target)
    if arguments.plots:
        Path(arguments.plots).expanduser().mkdir(exist_ok=True)


def _load(arguments: Namespace) -> Any:
    if arguments.readings or arguments.options or any(name in arguments for name in FITTING):
        raise ModelError("--saved takes the place of READINGS, and of the options of the model and its columns.")
    calibration = mismeasure.load(arguments.saved)
    if not isinstance(calibration, mismeasure.Calibration):
        raise DataError(f"{arguments.saved} does not hold a calibration.")
    return calibration


def _fit(arguments: Namespace) -> Any:
    from mismeasure.calibration.spec.options_file import read_options

    options = read_options(arguments.options) if arguments.options else {}
    options |= {name: getattr(arguments, name) for name in FITTING if name in arguments}
    if not arguments.readings or "reference" not in options:
        raise ModelError("Give the files of READINGS and the --reference method, or a --saved calibration.")
    substudies = {Path(name.removesuffix(".gz")).stem: read_table(name, arguments) for name in arguments.readings}
    if len(substudies) < len(arguments.readings):
        raise DataError("Each substudy is named after its file, and two of the files have the same name.")
    return mismeasure.calibrate(substudies, **options)


def _write_calibrated(new: Any, calibrated: Any, arguments: Namespace) -> None:
    """Labels such as 007 and yes stay as they were written. Fractions are all written with a point."""
    from mismeasure.storage.atomic import replacing
    from mismeasure.study.data.files.reading import read_as_written

    added = calibrated.add_prefix("calibrated_")
    if clash := [name for name in added if name in new]:
        raise DataError(f"The new readings already have a column {clash[0]!r}. Rename or remove it.")
    table = read_as_written(arguments.apply, arguments.sheet, arguments.encoding)
    fractions = [name for name in new.select_dtypes("number") if table[name].astype(str).str.contains("[.,]").any()]
    table[fractions] = new[fractions]
    with replacing(arguments.calibrated) as draft:
        table.join(added).to_csv(draft, index=False)


def _write_plots(calibration: Any, folder: Path) -> None:
    from matplotlib.figure import Figure

    from mismeasure.calibration.result import PLOTS
    from mismeasure.storage.atomic import replacing

    for kind in PLOTS:
        with replacing(folder / f"{kind}.png") as draft:
            calibration.plot(kind, Figure()).savefig(draft, format="png", dpi=150)
