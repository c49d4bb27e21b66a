"""The `mismeasure` command.

A subcommand is a module with `configure(parser)` and `run(arguments)`, whose docstring is its help. It imports the
library inside `run`, so that `--help` answers at once.
"""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import mismeasure
from mismeasure.command import calibrate, compare, example, fit
from mismeasure.exceptions import DataError, MismeasureError, ModelError

SUBCOMMANDS = (fit, compare, calibrate, example)
NOT_COMPUTED, BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141
EPILOGUE = """\
to try it:
  mismeasure example demo
  mismeasure fit demo/model.toml demo/data.csv

exit status:
  0  success
  1  the model is valid, but its posterior could not be computed
  2  the command, the model or the data are wrong"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. Results go to standard output, and all else to standard error."""
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may hold letters that the terminal lacks
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes standard output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (MismeasureError, OSError) as error:
        print(f"mismeasure: error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, ModelError | DataError | OSError) else NOT_COMPUTED
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def _parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("mismeasure", description=mismeasure.__doc__, epilog=EPILOGUE, formatter_class=raw)
    parser.add_argument("--version", action="version", version=f"mismeasure {mismeasure.__version__}")
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in SUBCOMMANDS:
        name, text = module.__name__.rpartition(".")[2], module.__doc__ or ""
        subparser = choices.add_parser(name, help=text.partition("\n")[0], description=text, formatter_class=raw)
        module.configure(subparser)
        subparser.set_defaults(run=module.run)
    return parser


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"mismeasure: warning: {message}", file=sys.stderr)
