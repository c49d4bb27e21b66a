import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import mismeasure as mm


def study(seed, sensitivity=lambda d: 0.85, specificity=lambda d: 0.9, validated=lambda d: 0.3, rows=2000):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"z": rng.normal(size=rows), "site": rng.integers(2, size=rows)})
    data["truth"] = rng.binomial(1, expit(0.8 * data.z - 0.5))
    data["y"] = rng.binomial(1, expit(data.truth + 0.5 * data.z - 1))
    data["w"] = rng.binomial(1, np.where(data.truth, sensitivity(data), 1 - specificity(data)))
    return data.assign(v=data.truth.where(rng.random(rows) < validated(data)))


def finding(data, **options):
    errors = {"x": mm.Misclassified("w", validation="v", **options)}
    fit = mm.fit("y ~ x + z + site", data, family="binomial", errors=errors, adapt=False)
    return fit.check().summary().loc["Misclassification of x"]


@pytest.mark.parametrize(
    ("column", "design", "words"),
    [
        ("y", {"sensitivity": lambda d: 0.65 + 0.3 * d.y}, "sensitivity rises with the outcome"),
        ("site", {"specificity": lambda d: 0.95 - 0.2 * d.site}, "specificity falls with site"),
    ],
)
def test_it_names_what_the_errors_follow_and_its_remedy_ends_the_warning(column, design, words):
    found = finding(study(1, **design))
    assert found["status"] == "warning" and words in found["message"] and "`differential`" in found["message"]
    assert finding(study(1, **design), differential=column)["status"] == "ok"


@pytest.mark.parametrize("seed", range(4))
def test_validation_chosen_on_the_outcome_and_the_reading_is_no_fault(seed):
    assert finding(study(seed, validated=lambda d: np.where(d.y & d.w, 0.9, 0.1)))["status"] == "ok"
