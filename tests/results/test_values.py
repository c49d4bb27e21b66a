"""A result is a value: it can be copied and shared, and what it answers owes nothing to earlier calls."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import mismeasure as mm

RNG = np.random.default_rng(0)
WEEK, TRUE = np.arange(120) // 6, RNG.normal(size=120)
DATA = pd.DataFrame({"week": WEEK, "w1": RNG.normal(TRUE, 0.4), "w2": RNG.normal(TRUE, 0.4)})
DATA["y"] = RNG.poisson(np.exp(1 + np.sin(WEEK / 3) + 0.3 * TRUE))
READ = {"x": mm.Classical(["w1", "w2"])}


def fit(formula, **options):
    return mm.fit(formula, DATA, family="poisson", errors=READ, **options)


def calibration():
    readings = pd.DataFrame({"subject": range(120), "new": DATA.w1, "old": 1 + 0.9 * DATA.w2})
    readings = pd.concat([readings, readings.assign(new=RNG.normal(TRUE, 0.4))]).melt("subject", var_name="method")
    readings["value"] += RNG.normal(0, 0.2, len(readings))
    return mm.calibrate({"bench": readings}, "new", subject_effects=False)


def inla():
    parts = [mm.Intercept(), mm.AR1(WEEK, name="week")]
    return mm.inla(mm.LatentGaussianModel(mm.PoissonLikelihood(), parts), DATA.y)


OF_A_FIT = [
    lambda r: r.predict(DATA.head(3), draws=64),
    lambda r: r.true_values("x"),
    lambda r: r.draws(8, seed=1, include=["x"]),
]
OF_A_GROUPED_FIT = [*OF_A_FIT, lambda r: r.random_effects("week"), lambda r: r.loo(draws=64, refits=0).pointwise]
RESULTS = {
    "field": (lambda: fit("y ~ x", effects={"week": mm.RW1()}, int_strategy="eb"), OF_A_GROUPED_FIT),
    "clusters": (lambda: fit("y ~ x + (1 | week)", int_strategy="eb"), OF_A_GROUPED_FIT),
    "spline": (lambda: fit("y ~ bs(x, df=4)", int_strategy="eb"), OF_A_FIT),
    "ml": (lambda: fit("y ~ x", method="ml"), [lambda r: pd.Series(r.profile("x")), lambda r: r.ratio()]),
    "rc": (lambda: fit("y ~ x", method="rc"), [lambda r: r.covariance()]),
    "inla": (inla, [lambda r: r.random_effects("week"), lambda r: pd.Series([r.log_marginal_likelihood])]),
    "calibration": (calibration, [lambda r: r.apply(pd.DataFrame({"method": "old", "value": [0.5, 2.0]}))]),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_copies_threads_and_the_order_of_calls_change_no_answer(kind):
    make, calls = RESULTS[kind]
    result, calls = make(), [lambda r: r.summary(), *calls]
    unused, shared = pickle.loads(pickle.dumps(result)), copy.deepcopy(result)
    expected = [call(result) for call in calls]
    used = pickle.loads(pickle.dumps(result))
    with ThreadPoolExecutor(4) as pool:
        on_threads = list(pool.map(lambda call: call(shared), 2 * calls))
    backwards = [call(unused) for call in calls[::-1]][::-1]
    for answers in (backwards, [call(used) for call in calls], on_threads[: len(calls)], on_threads[len(calls) :]):
        assert [found.equals(wanted) for found, wanted in zip(answers, expected)] == [True] * len(calls)


def test_fitting_on_threads_leaves_blas_as_it_was():
    def counts():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    fit("y ~ x")
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = counts()
        list(pool.map(fit, ["y ~ x", "y ~ x + week"] * 4))
        assert counts() == before
