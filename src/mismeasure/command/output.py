"""Results as JSON."""

import json
import math
from collections.abc import Mapping
from typing import Any


def records(table: Any) -> dict[str, dict[str, float | None]]:
    """A table of figures by row and column. JSON has no NaN or infinity, so those become null."""
    return {
        str(name): {column: float(value) if math.isfinite(value) else None for column, value in row.items()}
        for name, row in table.iterrows()
    }


def print_json(document: Mapping[str, Any]) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))
