"""The options and the sections."""

import argparse
import secrets
from importlib import import_module

import speed
from speed import machine
from speed.settings import Settings
from speed.tables import show

SECTIONS = (
    "accuracy",
    "cases",
    "large",
    "papers",
    "million",
    "growth",
    "factorisation",
    "sampler",
    "startup",
    "features",
)


def main() -> int:
    parser = argparse.ArgumentParser("python benchmarks/speed", description=speed.__doc__)
    parser.add_argument("sections", metavar="SECTION", nargs="*", help=f"{', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--only", metavar="REGEX", default="", help="measure only the rows whose names match")
    parser.add_argument("--scale", type=float, default=1.0, help="multiply the size of each generated input")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="of the data (default: fresh)")
    parser.add_argument("--cpu", action="store_true", help="count processor time, as on a busy machine")
    parser.add_argument("--recorded", action="store_true", help="use R-INLA's recorded times even if it is installed")
    options = vars(parser.parse_args())
    sections = options.pop("sections") or SECTIONS
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}; choose from {', '.join(SECTIONS)}")
    settings = Settings(**options)
    print(machine.describe(settings), flush=True)
    failures = sum(show(import_module(f"speed.{name}").table(settings), settings.only) for name in sections)
    return int(failures > 0)
