"""The arguments that name a model file and a data file."""

from argparse import ArgumentParser, Namespace
from typing import Any

import mismeasure


def add_study_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the model, a TOML file")
    parser.add_argument("data", metavar="DATA", help="a CSV, TSV, Excel, Parquet, Stata, SAS or SPSS file")
    add_reading_options(parser)


def add_reading_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading the data")
    group.add_argument("--sheet", metavar="NAME", help="the sheet to read, where a workbook has several")
    group.add_argument("--decimal", metavar="MARK", help="'.' or ',': settles numbers such as 1,234")
    group.add_argument("--encoding", metavar="NAME", help="of a text or SAS file that is not UTF-8, such as cp1252")


def read_table(path: str, arguments: Namespace) -> Any:
    return mismeasure.read_data(path, sheet=arguments.sheet, decimal=arguments.decimal, encoding=arguments.encoding)


def read_study(arguments: Namespace) -> dict[str, Any]:
    """The keyword arguments of `fit`, with the data."""
    return mismeasure.read_model(arguments.model) | {"data": read_table(arguments.data, arguments)}
