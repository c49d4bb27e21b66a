"""A simulated cohort to try the package on."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from mismeasure.exceptions import DataError
from mismeasure.options import checked_options
from mismeasure.storage.atomic import replacing

MODEL = """\
# A simulated cohort. Blood pressure (mmHg) was read once in everyone, and again in about 40%.
# The truth: a log hazard ratio of 0.02 for each mmHg, 0.06 for each year of age and 0.5 for smoking.
formula = "Surv(years, died) ~ sbp + age + smoker"
family = "weibull"

# The formula's sbp is the true, long-term value. The data hold only noisy readings of it.
[errors.sbp]
kind = "classical"
measured = ["sbp1", "sbp2"]
"""


@checked_options
def example_data(rows: int = 2000, seed: int = 1) -> pd.DataFrame:
    """Ten years of follow-up under a Weibull hazard of shape 1.3. Blood pressure is read with an error sd of 11."""
    rng = np.random.default_rng(seed)
    age, smoker = rng.integers(45, 80, rows), rng.binomial(1, 0.25, rows)
    sbp = 132 + 0.5 * (age - 62) + 2 * smoker + rng.normal(0, 14, rows)
    eta = -4 + 0.02 * (sbp - 132) + 0.06 * (age - 62) + 0.5 * smoker
    time = (rng.exponential(size=rows) / np.exp(eta)) ** (1 / 1.3)
    first, second = np.round(sbp + rng.normal(0, 11, (2, rows)))
    return pd.DataFrame(
        {
            "years": np.ceil(np.minimum(time, 10) * 100) / 100,
            "died": (time <= 10).astype(int),
            "sbp1": first,
            "sbp2": np.where(rng.random(rows) < 0.4, second, np.nan),
            "age": age,
            "smoker": smoker,
        }
    )


@checked_options
def write_example(folder: str | os.PathLike[str], *, overwrite: bool = False) -> tuple[Path, Path]:
    """Write model.toml and data.csv, and return their paths. A file that holds something else is left alone."""
    model, data = Path(folder, "model.toml"), Path(folder, "data.csv")
    contents = {model: MODEL.encode(), data: example_data().to_csv(index=False, float_format="%g").encode()}
    for path, content in contents.items():
        if not overwrite and path.exists() and path.read_bytes() != content:
            raise DataError(f"{path} exists already. Choose another folder, or ask to `overwrite` it.")
    model.parent.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        with replacing(path) as draft:
            draft.write_bytes(content)
    return model, data
