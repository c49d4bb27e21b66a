"""Figures printed in the source papers: the NHANES analysis, and slices of the simulation tables."""

import importlib
from pathlib import Path

import pandas as pd
import pytest
from references import inputs

import mismeasure as mm


def nhanes(case, method, family="weibull"):
    folder = inputs(case)
    model = mm.read_model(folder / "model.toml") | {"family": family, "priors": None}
    return mm.fit(data=mm.read_data(folder / "data.csv"), method=method, **model).summary().loc["sbp"]


def test_nhanes_naive_and_regression_calibration():
    naive = nhanes("nhanes_complete", mm.Naive("first"))
    assert naive[["mean", "q2.5", "q97.5"]].tolist() == pytest.approx([0.085, 0.014, 0.157], abs=0.002)
    assert nhanes("nhanes_complete", "rc")["mean"] == pytest.approx(0.114, abs=0.005)


def test_nhanes_multiple_imputation_with_cox_on_complete_cases():
    assert nhanes("nhanes_complete", "mi", "cox")["mean"] == pytest.approx(0.120, abs=0.02)


@pytest.fixture(scope="module")
def all_rows():
    return nhanes("nhanes_full", "mi", "cox")


def test_nhanes_multiple_imputation_on_all_rows_agrees_with_maximum_likelihood(all_rows):
    """Fifty imputations leave a Monte Carlo error of 0.003."""
    direct = nhanes("nhanes_full", "ml", "cox")
    assert all_rows["mean"] == pytest.approx(direct["mean"], abs=0.01)
    assert all_rows["sd"] == pytest.approx(direct["sd"], rel=0.15)


@pytest.fixture
def tables(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("paper_tables")


@pytest.mark.parametrize(
    "name", ["1 0.5 0.4 0.5", "3 0.7 0.2 0.3", "4 0.5 0.2 0.5", "5-Berkson 0.7 0.4 0.3", "4.1 0.1"]
)
def test_a_slice_of_each_table_has_the_printed_biases(tables, name):
    seed, cell = next(
        (k, c) for k, c in enumerate(tables.cells({"simulations": 2, "se": "sandwich"})) if c.name == name
    )
    result = tables.run(cell, seed, [label for label in cell.methods if label != "bayes"], 20, None)
    figures = pd.DataFrame(tables.set_beside(cell, result, tables.printed_figures())).query("figure == 'bias'")
    assert len(figures) >= 4 and result.failures.empty
    assert figures["gap"].notna().all() and figures[figures["gap"] > 3].empty


def test_the_bayesian_fit_is_unbiased_at_half_below_the_limit(tables):
    cell = tables.cells({})[-1]
    row = tables.run(cell, 0, ["bayes"], 60, None).summary().loc["bayes", "x"]
    assert abs(row["bias"]) < 3 * row["bias_mc"] < 0.06 and row["coverage"] > 0.86
