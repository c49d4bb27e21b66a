"""Seeded slices of the two benchmarks that look for wrong answers."""

import numpy as np
import pandas as pd
import pytest
from calibration_sbc import ROWS, one_data_set
from random_studies import draw_study, examine
from scipy import stats
from simulated_studies import EFFECTS, FAMILIES, KINDS, Plan

import mismeasure as mm

SMALL = [seed for seed in range(30) if not ((plan := draw_study(seed).plan).groups or plan.term or plan.rows > 2000)]
# Crossed groups without events; a field with two modes; an sd so near zero that its density is all rounding.
AWKWARD = [473, 1028, 1083]


def slice_of(kind, count):
    sets = [one_data_set(Plan(kind, family, ROWS), seed) for family in FAMILIES for seed in range(count)]
    assert [found for found in sets if found["outcome"] != "fitted"] == []
    return (pd.DataFrame([found[key] for found in sets]) for key in ("ranks", "covered"))


def least_p_value(ranks, covered):
    """Of the tests for uniform ranks, for their spread in probits, and for coverage; after Bonferroni's correction."""
    squares = stats.norm.ppf(ranks) ** 2
    spread = stats.chi2.cdf(np.nansum(squares, axis=0), ranks.count())
    values = [stats.kstest(ranks[name].dropna(), "uniform").pvalue for name in ranks]
    values += [stats.binomtest(int(covered[name].sum()), covered[name].count(), 0.95).pvalue for name in covered]
    values += list(2 * np.minimum(spread, 1 - spread))
    return min(values) * len(values)


@pytest.mark.parametrize("kind", KINDS)
def test_ranks_are_uniform_and_intervals_cover(kind):
    assert least_p_value(*slice_of(kind, 3 if kind == "instrumented" else 12)) > 0.001


def test_ranks_are_uniform_beside_structured_effects():
    plans = [Plan("replicates", family, ROWS, effect=effect) for family in FAMILIES[:3] for effect in EFFECTS]
    sets = [one_data_set(plan, seed) for plan in plans for seed in range(3)]
    assert least_p_value(*(pd.DataFrame([found[key] for found in sets]) for key in ("ranks", "covered"))) > 0.001


def test_the_slice_would_catch_a_fit_that_took_the_error_too_small(monkeypatch):
    right = mm.fit

    def wrong(errors, **arguments):
        return right(errors={"x": mm.Classical("w", sd=errors["x"].sd / 2)}, **arguments)

    monkeypatch.setitem(vars(mm), "fit", wrong)
    assert least_p_value(*slice_of("known_error", 12)) < 1e-6


@pytest.mark.parametrize("seed", SMALL + AWKWARD)
def test_a_random_study_is_fitted_under_the_default_priors(seed):
    found = examine(seed)
    assert found["verdict"] == "sound", found
