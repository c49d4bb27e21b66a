import numpy as np
import pytest
from cohorts import calibrated


@pytest.fixture(scope="package")
def calibration():
    """Two substudies, fixed readers, and a variance that is a power of the mean."""
    return calibrated(np.random.default_rng(1))


@pytest.fixture(scope="package")
def gaussian_calibration():
    return calibrated(np.random.default_rng(2), power=False)
