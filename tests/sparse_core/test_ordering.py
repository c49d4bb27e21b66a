import numpy as np
import pytest
from scipy import sparse

from mismeasure.sparse import Pattern
from mismeasure.sparse.ordering import fill_reducing_order
from mismeasure.sparse.tree import postordered_tree


def fill(matrix):
    pattern, _ = Pattern.from_matrix(matrix)
    order, _, below = postordered_tree(pattern, fill_reducing_order(pattern))
    assert sorted(order) == list(range(pattern.size))
    return below.sum() + pattern.size - pattern.entries


def test_a_shuffled_path_with_a_hub_needs_no_fill(lattice, rng):
    matrix = sparse.block_array([[lattice(300), np.ones((300, 1))], [np.ones((1, 300)), [[1.0]]]], format="csr")
    shuffle = rng.permutation(301)
    assert fill(matrix[shuffle][:, shuffle]) == 0


@pytest.mark.parametrize("side", [40, 80])
def test_a_lattice_fills_far_less_than_its_band(lattice, side):
    assert fill(lattice(side, side)) < side**3 / 3
