"""Parts of a model as the public calls that make them, which outlast the names and fields of classes."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class SavedCall:
    """The name of an error model's constructor or of a family, and the options that it was given."""

    constructor: str
    options: dict[str, Any]
