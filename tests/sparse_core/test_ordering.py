import sys

import numpy as np
import pytest
from scipy import sparse

from mismeasure.sparse import Pattern, analyse
from mismeasure.sparse.structure.ordering import fill_reducing_order
from mismeasure.sparse.structure.tree import postordered_tree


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


@pytest.mark.parametrize("shape", [(150, 150), (18, 18, 18)])
def test_a_large_field_without_metis_is_solved_and_fills_little(lattice, rng, monkeypatch, shape):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    size = int(np.prod(shape))
    shuffle = rng.permutation(size)
    matrix = (lattice(*shape) + sparse.eye_array(size)).tocsr()[shuffle][:, shuffle]
    band = size * size // shape[0]
    assert fill(matrix) < band / 2
    pattern, values = Pattern.from_matrix(matrix)
    factor = analyse(pattern).factor()
    factor.factorise(values)
    np.testing.assert_allclose(matrix @ factor.solve(np.ones(size)), 1.0)
