import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

from mismeasure.exceptions import ModelError, NotPositiveDefiniteError
from mismeasure.sparse import ConstrainedFactor, Pattern, analyse


def factorised(matrix, constraints, pins, backend="numba"):
    pattern, values = Pattern.from_matrix(matrix)
    factor = ConstrainedFactor(analyse(pattern, backend), sparse.csr_array(constraints), np.array(pins, int))
    factor.factorise(values)
    return factor, pattern


@pytest.fixture(params=["none", "proper", "besag", "island", "rw2", "rw2 twice", "two effects", "indefinite"])
def case(request, lattice, differences, random_matrix, rng):
    rw2 = differences(30, 2).T @ differences(30, 2)
    design = sparse.hstack(
        [np.ones((60, 1)), np.eye(12)[rng.integers(12, size=60)], sparse.csr_array(np.eye(30)[np.arange(60) // 2])]
    )
    return {
        "none": (random_matrix(20, 2), np.empty((0, 20)), [3]),
        "proper": (random_matrix(40, 2), rng.normal(size=(3, 40)), []),
        "besag": (lattice(5, 6), np.ones((1, 30)), [7]),
        "island": (sparse.block_diag([lattice(4, 3), [[0.0]]]), linalg.block_diag(np.ones(12), 1), [0, 12]),
        "rw2": (rw2 + sparse.diags_array(1.0 * (np.arange(30) == 4)), np.ones((1, 30)), [0, 29]),
        "rw2 twice": (rw2, np.vander(np.arange(30.0), 2).T, [0, 1]),
        "two effects": (
            sparse.block_diag([[[0.0]], lattice(3, 4), rw2]) + design.T @ design,
            linalg.block_diag(np.empty((0, 1)), np.ones(12), np.ones(30)),
            [1, 13, 42],
        ),
        "indefinite": (lattice(4, 4) - 0.01 * sparse.eye_array(16), np.ones((1, 16)), [5]),
    }[request.param]


def test_matches_dense_twin(case, backend, rng):
    matrix, constraints, pins = case
    factor, pattern = factorised(matrix, constraints, pins, backend)
    basis = linalg.null_space(constraints)
    reduced = basis.T @ matrix.toarray() @ basis
    covariance = basis @ np.linalg.solve(reduced, basis.T)
    tolerance = 1e-9 * covariance.max()
    assert factor.log_determinant() == pytest.approx(np.linalg.slogdet(reduced)[1], abs=1e-8)
    assert_allclose(factor.selected_inverse(), covariance[pattern.rows, pattern.columns], atol=tolerance)
    for shape in [(), (1,), (19,)]:
        b = rng.normal(size=(pattern.size, *shape))
        assert_allclose(factor.solve(b), covariance @ b, atol=tolerance, strict=True)

    draws = factor.sample(rng, 20_000)
    assert_allclose(constraints @ draws, 0, atol=1e-7)
    white = np.linalg.cholesky(reduced).T @ basis.T @ draws
    assert_allclose(white @ white.T / 20_000, np.eye(len(reduced)), atol=0.05)


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_random_walk_has_its_closed_form_determinant(lattice, scale):
    """The non-zero eigenvalues of a path's Laplacian multiply to n."""
    factor, _ = factorised(scale * lattice(1000), np.ones((1, 1000)), [0])
    assert factor.log_determinant() == pytest.approx(np.log(1000) + 999 * np.log(scale), abs=1e-7)


@pytest.mark.parametrize("size", [5, 30, 400])
def test_refuses_a_null_direction_inside_the_subspace(differences, backend, size, rng):
    rw2 = differences(size, 2).T @ differences(size, 2)
    for scale in rng.lognormal(0, 3, 10):
        with pytest.raises(NotPositiveDefiniteError, match="not positive definite"):
            factorised(scale * rw2, np.ones((1, size)), [0, size - 1], backend)


def test_a_pin_cannot_hide_a_negative_direction():
    matrix = sparse.csr_array([[1.0, 1.2, 0], [1.2, 1, 0], [0, 0, 1]])
    with pytest.raises(NotPositiveDefiniteError, match="on the subspace"):
        factorised(matrix, [[0, 0, 1.0]], [0])


@pytest.mark.parametrize(
    ("constraints", "pins", "message"),
    [
        (np.ones((2, 6)), [0], "Constraint 1 is zero or follows"),
        (np.ones((1, 5)), [0], r"shape \(k, 6\)"),
        (np.full((1, 6), np.nan), [0], "NaN"),
        (np.ones((1, 6)), [6], "pins must be integers from 0 to 5"),
    ],
)
def test_refuses_bad_constraints(lattice, constraints, pins, message):
    with pytest.raises(ModelError, match=message):
        factorised(lattice(6), constraints, pins)
