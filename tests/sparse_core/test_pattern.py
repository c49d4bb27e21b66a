import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mismeasure.exceptions import ModelError
from mismeasure.sparse import Pattern


def test_entries_from_either_triangle_share_a_position():
    pattern, positions = Pattern.from_entries(3, [2, 0, 2, 1], [0, 2, 0, 1])
    assert (pattern.size, pattern.entries) == (3, 4)
    assert_array_equal([pattern.rows, pattern.columns], [[0, 2, 1, 2], [0, 0, 1, 2]])
    assert_array_equal(pattern.diagonal, [0, 2, 3])
    assert_array_equal(positions, [1, 1, 1, 2])


def test_no_entries_leave_the_diagonal():
    pattern, positions = Pattern.from_entries(4, [], [])
    assert (pattern.entries, len(positions)) == (4, 0)


def test_narrow_indices_do_not_overflow():
    pattern, positions = Pattern.from_entries(100_000, np.int32([99_999]), np.int32([99_998]))
    assert (pattern.rows[positions[0]], pattern.columns[positions[0]]) == (99_999, 99_998)


def test_values_rebuild_the_matrix(random_matrix):
    matrix = random_matrix(30, 3)
    pattern, values = Pattern.from_matrix(matrix)
    assert_allclose(sparse.coo_array((values, (pattern.rows, pattern.columns))).toarray(), np.tril(matrix.toarray()))


@pytest.mark.parametrize(("rows", "columns"), [([3], [0]), ([0], [-1]), ([0.5], [0]), ([0, 1], [0])])
def test_refuses_bad_entries(rows, columns):
    with pytest.raises(ModelError, match=r"row|column"):
        Pattern.from_entries(3, rows, columns)


@pytest.mark.parametrize(("matrix", "message"), [(np.ones((2, 3)), "square"), (np.tri(3), "symmetric")])
def test_refuses_bad_matrices(matrix, message):
    with pytest.raises(ModelError, match=message):
        Pattern.from_matrix(sparse.csr_array(matrix))
