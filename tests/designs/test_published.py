"""Default fits against published results, by the functions of benchmarks/study_designs.py."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

designs = SimpleNamespace(**runpy.run_path(str(Path(__file__).resolve().parents[2] / "benchmarks/study_designs.py")))
needs_data = pytest.mark.skipif(not (designs.SHARED / "data").exists(), reason="the public data are absent")


@needs_data
@pytest.mark.parametrize("rows", ["all", "complete"])
@pytest.mark.parametrize("shift", designs.ALLOWED)
def test_blood_pressure_in_nhanes(shift, rows):
    assert (designs.headline(designs.SHARED, shift, rows)["distance"] < designs.ALLOWED[shift]).all()


@needs_data
def test_herpes_and_cervical_cancer():
    assert (designs.cervix(designs.SHARED)["distance"] < 0.02).all()


def test_half_of_a_covariate_below_its_limit():
    """Three hundred data sets show the bias to 0.007 and the coverage to 1.3%."""
    figures = designs.limits(300)
    assert abs(figures["bias"]) < 0.02
    assert 0.92 < figures["coverage"] < 0.98
