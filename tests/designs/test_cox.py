"""Cox regression with no error, against the partial likelihood of statsmodels."""

import numpy as np
import pandas as pd
import pytest
from references import misses
from statsmodels.duration.hazard_regression import PHReg

import mismeasure as mm


@pytest.mark.parametrize("tied", [False, True], ids=["distinct", "tied"])
@pytest.mark.parametrize("strata", [1, 3])
@pytest.mark.parametrize("delayed", [False, True], ids=["from zero", "delayed"])
def test_agrees_with_the_partial_likelihood(rng, tied, strata, delayed, rows=1500):
    g, treated = rng.integers(0, strata, rows), rng.binomial(1, 0.4, rows)
    age, entry, power = rng.normal(60 + 4 * g, 10), rng.uniform(0, 4, rows) * delayed, np.array([2, 0.6, 1])[g]
    time = 6 * ((entry / 6) ** power + rng.exponential(np.exp(0.7 * treated - 0.06 * (age - 60)))) ** (1 / power)
    end = np.minimum(time, rng.uniform(4, 12, rows))
    data = pd.DataFrame({"entry": entry, "t": end, "d": (time == end) * 1, "g": g, "age": age, "treated": treated})
    if tied:
        data = data.assign(entry=np.floor(entry), t=np.ceil(end))

    # statsmodels counts someone as at risk at the very time of entry.
    start = data["entry"].to_numpy() + 1e-12 * delayed
    cox = PHReg(data["t"], data[["age", "treated"]], data["d"], entry=start, strata=g, ties="breslow").fit()
    rows = zip(["age", "treated"], cox.params, cox.bse, *cox.conf_int().T)
    want = {name: dict(zip(["mean", "sd", "q2.5", "q97.5"], row)) for name, *row in rows}
    formula = f"Surv({'entry, ' * delayed}t, d) ~ age + treated{' + strata(g)' * (strata > 1)}"
    found = misses(mm.fit(formula, data, family="cox").summary(), want)
    assert not found, found
