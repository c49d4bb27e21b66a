"""Fit a model to a data file.

A model file holds the formula, the family, and how each true covariate was measured:

  formula = "y ~ x + age"
  family = "binomial"          # or gaussian, poisson, weibull, cox

  [errors.x]
  kind = "classical"           # or berkson, mixture, censored, missing, misclassified
  measured = ["w1", "w2"]      # the columns that hold readings of x
"""

from argparse import ArgumentParser, Namespace

import mismeasure
from mismeasure.command.inputs import add_study_arguments, read_study
from mismeasure.command.output import print_json, records


def configure(parser: ArgumentParser) -> None:
    add_study_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the estimates as JSON, and nothing else")


def run(arguments: Namespace) -> None:
    study = read_study(arguments)
    fit = mismeasure.fit(**study)
    if arguments.json:
        print_json({"formula": study["formula"], "parameters": records(fit.summary())})
    else:
        print(fit)
