"""Counts and lists in sentences."""

from collections.abc import Sequence
from typing import SupportsInt


def counted(number: SupportsInt, noun: str) -> str:
    return f"{int(number):,} {noun}{'s' * (int(number) != 1)}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
