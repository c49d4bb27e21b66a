"""Fit a model by every method, and set the estimates side by side.

The methods are naive, rc (regression calibration), simex, ml (maximum likelihood), eee (expected estimating
equations), mi (multiple imputation) and bayes. One that does not apply to the design is listed with the reason.
"""

from argparse import ArgumentParser, Namespace

import mismeasure
from mismeasure.command.inputs import add_study_arguments, read_study
from mismeasure.command.output import print_json, records
from mismeasure.exceptions import ModelError, suggest
from mismeasure.storage.atomic import replacing

PICTURES = ("png", "pdf", "svg")


def configure(parser: ArgumentParser) -> None:
    add_study_arguments(parser)
    parser.add_argument("--methods", metavar="NAMES", help="those to run, such as naive,rc,bayes (default: all)")
    parser.add_argument("--seed", type=int, help="for simex and mi, in place of the model file's")
    parser.add_argument("--plot", metavar="FILE", help="also draw the intervals, in a PNG, PDF or SVG file")
    parser.add_argument("--json", action="store_true", help="print the estimates as JSON, and nothing else")


def run(arguments: Namespace) -> None:
    if arguments.plot and (kind := arguments.plot.rpartition(".")[2].lower()) not in PICTURES:
        raise ModelError(f"--plot cannot write a {kind!r} file. {suggest(kind, PICTURES)}")
    study = read_study(arguments)
    if arguments.methods is not None:
        study.pop("method", None)
        study["methods"] = arguments.methods.replace(",", " ").split()
    if arguments.seed is not None:
        study["seed"] = arguments.seed
    comparison = mismeasure.compare(**study)
    if arguments.json:
        tables = comparison.summary().groupby("method", sort=False)
        methods = {
            label: {"rows": int(table["rows"].iloc[0]), "parameters": records(table.loc[label].drop(columns="rows"))}
            for label, table in tables
        }
        print_json({"formula": study["formula"], "methods": methods, "failures": comparison.failures})
    else:
        print(comparison)
    if arguments.plot:
        from matplotlib.figure import Figure

        with replacing(arguments.plot) as draft:
            comparison.plot(figure=Figure()).savefig(draft, format=kind, dpi=150)
