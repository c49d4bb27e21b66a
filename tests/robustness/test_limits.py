"""A study past a stated limit is refused before its memory is asked for."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import mismeasure as mm

ROWS = 4000
NAMES = [f"c{k}" for k in range(65)]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    labels = {name: [f"p{k}" for k in rng.integers(count, size=ROWS)] for name, count in (("g", 300), ("h", 300))}
    table = pd.DataFrame(rng.normal(size=(ROWS, 66)), columns=["y", *NAMES])
    return table.assign(**labels, id=np.arange(ROWS), t=rng.exponential(size=ROWS), d=1)


def added(count):
    return " + ".join(NAMES[:count])


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        pytest.param("y ~ c0" + " + c0" * 1_000_000, {}, id="length"),
        pytest.param("y ~ " + "(" * 4000 + "c0" + ")" * 4000, {}, id="brackets"),
        pytest.param("y ~ " + "abs(" * 1000 + "c0" + ")" * 1000, {}, id="calls"),
        pytest.param("y ~ I(" + "-" * 9000 + "c0)", {}, id="signs"),
        pytest.param("y ~ I(c0" + "+c0" * 3000 + ")", {}, id="sums"),
        pytest.param("y ~ " + "*".join(NAMES), {}, id="products"),
        pytest.param(f"y ~ ({added(40)}) ** 30", {}, id="powers"),
        pytest.param(f"y ~ ({added(40)}) ** 2", {}, id="columns"),
        pytest.param("y ~ " + ":".join(NAMES[:9]), {}, id="factors"),
        ("y ~ g * h", {}),
        ("y ~ C(id)", {}),
        ("y ~ poly(c0, 1000000000)", {}),
        ("y ~ bs(c0, df=1000000000)", {}),
        ("y ~ bs(c0, degree=1000000000)", {}),
        ("y ~ cr(c0, df=1000000000)", {}),
        (f"y ~ ({added(5)} | g)", {}),
        ("y ~ (h | g)", {}),
        ("Surv(t, d) ~ c0 + strata(g)", {"family": "cox", "pieces": 2}),
        ("Surv(t, d) ~ c0", {"family": "cox", "pieces": 10**9}),
        pytest.param(f"y ~ {added(65)}", {"errors": dict.fromkeys(NAMES, mm.Classical(sd=0.1))}, id="true values"),
        ("y ~ x", {"errors": {"x": mm.Classical(NAMES, limit=-1)}}),
        ("y ~ x", {"errors": {"x": mm.Classical(NAMES[:2], differential="g")}}),
        ("y ~ x + g", {"errors": {"x": mm.Classical(NAMES[:2], surrogates=NAMES[2:])}}),
    ],
)
def test_refused_in_little_memory(data, formula, options):
    mm.fit("y ~ bs(c0, df=4)", data)  # so that imports are not counted
    tracemalloc.start()
    try:
        with pytest.raises(mm.ModelError, match=r"limit is|limits are|at most|from \d to"):
            mm.fit(formula, data, **options)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
