"""Fit a model to a data file.

A model file holds the formula, the family, and how each true covariate was measured:

  formula = "y ~ x + age"
  family = "binomial"          # or gaussian, poisson, weibull, cox

  [errors.x]
  kind = "classical"           # or berkson, mixture, censored, missing, misclassified
  measured = ["w1", "w2"]      # the columns that hold readings of x
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import mismeasure
from mismeasure.command.inputs import add_study_arguments, read_study
from mismeasure.command.output import print_json, records
from mismeasure.exceptions import DataError
from mismeasure.storage.atomic import writable


def configure(parser: ArgumentParser) -> None:
    add_study_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the estimates as JSON, and nothing else")
    parser.add_argument("--full", action="store_true", help="also print the exposure models and the default priors")
    parser.add_argument("--out", metavar="FILE.nc", help="save the fit, with the columns it used, for mismeasure.load")
    parser.add_argument("--report", metavar="FILE.html", help="write the estimates, checks and plots as one page")


def run(arguments: Namespace) -> None:
    study = read_study(arguments)
    _check_outputs(arguments)
    fit = mismeasure.fit(**study)
    if arguments.out is not None:
        fit.save(arguments.out)
    if arguments.report is not None:
        fit.report(arguments.report)
    if arguments.json:
        print_json({"formula": study["formula"], "parameters": records(fit.summary())})
    else:
        print(fit.describe() if arguments.full else fit)


def _check_outputs(arguments: Namespace) -> None:
    """Before the fit, which may be long."""
    outputs = [writable(path) for path in (arguments.out, arguments.report) if path is not None]
    inputs = {Path(path).expanduser().resolve() for path in (arguments.model, arguments.data)}
    if len(set(outputs) - inputs) < len(outputs):
        raise DataError("--out and --report each need a file of their own, which is neither the model nor the data.")
