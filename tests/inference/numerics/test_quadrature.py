from itertools import product

import numpy as np
import pytest
from scipy import stats

from mismeasure.inference.numerics.quadrature import cluster_rule

DEGREES = [(d, -2, 3) for d in range(1, 6)] + [(d, -1, 5) for d in range(1, 6)] + [(2, 0, 7), (3, 0, 7), (4, 1, 7)]


@pytest.mark.parametrize(("dimension", "level", "degree"), DEGREES)
def test_small_cluster_rules_give_the_normal_moments_up_to_their_degree(dimension, level, degree):
    rule, moments = cluster_rule((True,) * dimension, level, 1), [1, 0, 1, 0, 3, 0, 15, 0]
    weights = np.exp(rule.log_weights) * stats.norm.pdf(rule.nodes).prod(0)
    for powers in (p for p in product(range(degree + 1), repeat=dimension) if sum(p) <= degree):
        found = (rule.nodes.T ** np.array(powers)).prod(1) @ weights
        assert found == pytest.approx(np.prod([moments[power] for power in powers]), abs=1e-10)
