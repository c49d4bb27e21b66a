"""Files that a release wrote open in every later one, with the same figures. The samples are never written again."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import mismeasure as mm

HERE = Path(__file__).parent
figures = runpy.run_path(str(HERE / "record.py"))["figures"]
SAMPLES = sorted(HERE.glob("version-*/*.nc"))


def assert_as_recorded(result, path):
    recorded = json.loads(path.with_suffix(".json").read_text())
    found = figures(result)
    assert list(found) == list(recorded)
    for name, table in recorded.items():
        assert found[name]["index"] == table["index"]
        got, wanted = np.array(found[name]["values"]), np.array(table["values"])
        # The summary is stored. The rest is integrated again, and a prediction rests on about a thousand draws.
        slack = {"summary": 1e-6, "predicted": 0.2}.get(name, 0.03)
        assert (np.abs(got - wanted) <= slack * wanted[:, 1:2] + 1e-9).all(), name


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_file_opens_with_its_figures_and_can_be_saved_again(path, tmp_path):
    result = mm.load(path)
    assert_as_recorded(result, path)
    result.save(tmp_path / "again.nc")
    again = mm.load(tmp_path / "again.nc")
    assert again.summary().equals(result.summary()) and repr(again) == repr(result)
