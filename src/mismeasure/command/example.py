"""Write a simulated study to try: a model file and its data.

The study is a cohort in which blood pressure, read with error, raises the hazard of death.
"""

import shlex
from argparse import ArgumentParser, Namespace

import mismeasure


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="where model.toml and data.csv go; made if it is absent")
    parser.add_argument("--overwrite", action="store_true", help="replace those files if they hold something else")


def run(arguments: Namespace) -> None:
    paths = mismeasure.write_example(arguments.folder, overwrite=arguments.overwrite)
    print(f"Wrote a model and its data. To fit it:\n\n  mismeasure fit {shlex.join(map(str, paths))}")
