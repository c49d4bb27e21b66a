"""The reference cases, which the tests hold."""

from pathlib import Path

import pytest
from references import inputs

from speed.tables import Skipped


def folder(case: str) -> Path:
    try:
        return inputs(case)
    except pytest.skip.Exception:
        raise Skipped("its public data are absent") from None
