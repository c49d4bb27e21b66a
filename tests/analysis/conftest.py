import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture
def data():
    rng, rows = np.random.default_rng(3), 300
    z, site = rng.normal(size=rows), rng.integers(20, size=rows)
    x, smoker = 5 + 0.5 * z + rng.normal(size=rows), rng.binomial(1, 0.4, rows)
    time = rng.weibull(1.5, rows) * np.exp(-0.4 * (x - 5))
    columns = {
        "truth": x,
        "z": z,
        "site": site,
        "y": x - z + smoker + rng.normal(size=rows),
        "case": rng.binomial(1, expit(x - 5 - z)),
        "t": np.minimum(time, 1.5),
        "d": time < 1.5,
        "w1": x + 0.6 * rng.normal(size=rows),
        "w2": np.where(rng.random(rows) < 0.5, x + 0.6 * rng.normal(size=rows), np.nan),
        "smoke": np.where(rng.random(rows) < 0.8, smoker, np.nan),
    }
    return pd.DataFrame(columns, index=[f"p{k % 200}" for k in range(rows)])
