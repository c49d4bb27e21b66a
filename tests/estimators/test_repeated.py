"""Simulation studies, `vary` and the bootstrap: their figures, and that the workers do not change them."""

import os
from functools import partial

import numpy as np
import pandas as pd
import pytest
from corrections import REPLICATES, cohort, cohort_from_a_frail_worker, estimates
from joblib import parallel_config

import mismeasure as mm


def study(generate=None, **options):
    options = {"truth": {"x": 1.0}, "methods": ["naive", mm.MI(2)], "repeats": 12, "seed": 3} | options
    return mm.simulate("y ~ x + z", generate or partial(cohort, rows=80), errors=REPLICATES, **options)


def everything():
    """Each kind of repeated work, as one table."""
    data, known = cohort(1, 80), {"x": mm.Classical("w1")}
    resampled = mm.fit("y ~ x + z", data, errors=REPLICATES, method=mm.SIMEX(simulations=2, resamples=10), seed=5)
    varied = mm.vary("y ~ x + z", data, errors=known, over={"x~error_sd": [0.2, 0.5]})
    return np.concatenate(
        [table.to_numpy().ravel() for table in (study().summary(), resampled.summary(), varied.summary())]
    )


def test_the_figures_of_a_simulation_are_those_of_a_normal_mean():
    def generate(rng):
        return {"y": rng.normal(2, 3, 100)}

    row = mm.simulate("y ~ 1", generate, truth={"Intercept": 2}, methods="ml", repeats=300).summary().iloc[0]
    for figure, wanted in {"bias": 0, "sd": 0.3, "se": 0.3 * 0.9925, "coverage": 0.946}.items():
        assert abs(row[figure] - wanted) < 3 * row[f"{figure}_mc"]
    errors = [0.3 / 300**0.5, 0.3 / 600**0.5, 0.3 / (200 * 300) ** 0.5, (0.946 * 0.054 / 300) ** 0.5]
    assert row[["bias_mc", "sd_mc", "se_mc", "coverage_mc"]].tolist() == pytest.approx(errors, rel=0.25)


def test_failed_fits_are_counted_and_shown():
    def generate(rng):
        data = cohort(rng, 80)
        return data.assign(z=1.0) if data.y[0] > 0.3 else data

    result = study(generate, methods=["naive", "ml"])
    table = result.summary()
    assert (table["fits"] + table["failed"] == 12).all() and table["failed"].between(1, 11).all()
    assert "naive failed in" in repr(result) and result.failures["reason"].str.contains("constant").all()


def test_a_method_that_always_fails_keeps_its_row():
    options = {"truth": {"x": 1}, "methods": ["naive", "simex"], "errors": {"x": mm.Censored(0.0)}, "repeats": 3}
    assert mm.simulate("y ~ x", cohort, **options).summary().loc[("simex", "x"), ["fits", "failed"]].tolist() == [0, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": {"xx": 1}}, "not a parameter"),
        ({"methods": ["simx"]}, "Did you mean 'simex'"),
        ({"methods": ["rc", mm.RC()]}, "none twice"),
        ({"seed": -1}, "seed"),
        ({"repeat": 5}, "Did you mean 'repeats'"),
        ({"family": "gamma"}, "Every fit failed"),
    ],
)
def test_a_wrong_simulation_is_refused(options, message):
    with pytest.raises(mm.ModelError, match=message):
        study(**options)


def test_the_seed_decides_the_data_sets():
    assert study().estimates.equals(study().estimates)
    assert study(repeats=5).estimates.equals(study().estimates[:10])
    assert not np.isin(study(seed=4).estimates["mean"], study().estimates["mean"]).any()


def test_vary_follows_the_attenuation_formula_and_lists_what_cannot_be():
    data = cohort(2)
    varied = mm.vary(
        "y ~ x", data, errors={"x": mm.Classical("w1")}, over={"x~error_sd": [0, 0.4, 0.8, 9]}, method="ml"
    )
    c = data[["w1", "y"]].cov(ddof=0)
    slopes = varied.summary().xs("x", level="parameter")["mean"]
    assert slopes.to_numpy() == pytest.approx(c.w1.y / (c.w1.w1 - slopes.index.to_numpy() ** 2), abs=1e-3)
    assert list(varied.failures) == [9] and "x~error_sd = 9" in repr(varied)


def test_vary_crosses_several_parameters():
    options = {"errors": {"x": mm.Misclassified("d")}, "method": "ml"}
    over = {"x~sensitivity": [0.9, 0.95], "x~specificity": [0.9, 1]}
    varied = mm.vary("y ~ x", cohort(3), over=over, **options)
    alone = mm.fit("y ~ x", cohort(3), priors={"x~sensitivity": 0.95, "x~specificity": 0.9}, **options)
    assert varied.summary().loc[(0.95, 0.9, "x"), "mean"] == estimates(alone, "x")[0] and len(varied.fits) == 4


def test_two_processes_give_what_one_does():
    with parallel_config(n_jobs=2):
        shared = everything()
    np.testing.assert_array_equal(shared, everything())


@pytest.fixture
def cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path), "silence_logs": 50}
    options |= {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        distributed.Client(local) as client,
    ):
        yield client


def test_a_dask_cluster_gives_the_same_results_even_when_it_loses_a_worker(cluster, tmp_path):
    folder = tmp_path / "made"
    folder.mkdir()
    with parallel_config(backend="dask"):
        shared = everything()
        survived = study(partial(cohort_from_a_frail_worker, folder, os.getpid()))
    np.testing.assert_array_equal(shared, everything())
    pd.testing.assert_frame_equal(survived.estimates, study().estimates, check_exact=True)
    assert (tmp_path / "lost").exists() and len({path.name.split()[0] for path in folder.iterdir()}) >= 2
