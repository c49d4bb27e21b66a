import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mismeasure.exceptions import ModelError, NotPositiveDefiniteError
from mismeasure.sparse import Pattern, analyse


def factorised(matrix, backend="numba"):
    pattern, values = Pattern.from_matrix(matrix)
    factor = analyse(pattern, backend).factor()
    factor.factorise(values)
    return factor, pattern, values


def check_against_dense(matrix, backend, rng):
    factor, pattern, _ = factorised(matrix, backend)
    inverse = np.linalg.inv(matrix.toarray())
    assert factor.log_determinant() == pytest.approx(np.linalg.slogdet(matrix.toarray())[1], abs=1e-9)
    assert_allclose(factor.selected_inverse(), inverse[pattern.rows, pattern.columns], atol=1e-12)
    for shape in [(), (0,), (1,), (2,), (5,), (35,)]:
        b = rng.normal(size=(pattern.size, *shape))
        assert_allclose(factor.solve(b), inverse @ b, atol=1e-11, strict=True)
    root = factor.sample(np.eye(pattern.size))
    assert_allclose(root @ root.T, inverse, atol=1e-12)
    noise = rng.normal(size=pattern.size)
    assert_allclose(factor.sample(noise), root @ noise, atol=1e-12)


def test_matches_dense_twin(matrix, backend, rng):
    check_against_dense(matrix, backend, rng)


def test_random_graphs_match_dense_twin(random_matrix, rng):
    for _ in range(150):
        check_against_dense(random_matrix(rng.integers(1, 120), rng.exponential(3)), "numba", rng)


def test_back_ends_agree_on_a_large_lattice(lattice, rng):
    pytest.importorskip("sksparse.cholmod")
    matrix = lattice(120, 130) + sparse.diags_array(rng.uniform(0.01, 1, 120 * 130))
    (ours, pattern, _), (theirs, _, _) = factorised(matrix), factorised(matrix, "cholmod")
    b = rng.normal(size=pattern.size)
    assert ours.log_determinant() == pytest.approx(theirs.log_determinant(), rel=1e-12)
    assert_allclose(ours.solve(b), theirs.solve(b), atol=1e-11)
    selected = ours.selected_inverse()
    for k in rng.choice(pattern.entries, 20):
        column = theirs.solve(np.arange(pattern.size) == pattern.columns[k])
        assert selected[k] == pytest.approx(column[pattern.rows[k]], abs=1e-12)


def test_factors_of_one_analysis_are_independent(lattice, backend):
    pattern, values = Pattern.from_matrix(lattice(6, 7) + sparse.eye_array(42))
    analysis = analyse(pattern, backend)
    first, second = analysis.factor(), analysis.factor()
    first.factorise(values)
    for scale in (1e-250, 3.0, 1e250):
        second.factorise(scale * values)
        assert second.log_determinant() == pytest.approx(first.log_determinant() + 42 * np.log(scale))
        assert_allclose(scale * second.selected_inverse(), first.selected_inverse())


@pytest.mark.parametrize("bad", [-1e4, np.nan, np.inf])
def test_refuses_and_recovers(matrix, backend, bad, rng):
    factor, pattern, values = factorised(matrix, backend)
    before = factor.selected_inverse()
    for k in rng.choice(pattern.entries, 3):
        with pytest.raises(NotPositiveDefiniteError, match="not positive definite"):
            factor.factorise(np.where(np.arange(pattern.entries) == k, bad, values))
    with pytest.raises(ModelError, match="last call failed"):
        factor.solve(np.ones(pattern.size))
    factor.factorise(values)
    assert_array_equal(factor.selected_inverse(), before)


def test_accepts_any_array_and_leaves_it_alone(random_matrix):
    matrix = random_matrix(30, 3)
    factor, _, _ = factorised(matrix)
    frozen = np.arange(30.0)
    frozen.flags.writeable = False
    for b in (frozen, list(range(30)), np.arange(60.0)[::2], np.arange(90.0).reshape(3, 30).T, np.arange(30.0)):
        assert_allclose(matrix @ factor.solve(b), b, atol=1e-11)


def test_empty_matrix():
    factor, _, _ = factorised(sparse.csr_array((0, 0)))
    assert factor.log_determinant() == 0
    assert factor.solve(np.empty(0)).shape == factor.selected_inverse().shape == (0,)


def test_refuses_wrong_shapes_and_names(random_matrix):
    factor, pattern, values = factorised(random_matrix(9, 2))
    with pytest.raises(ModelError, match=r"shape \(9,\)"):
        factor.solve(np.ones(8))
    with pytest.raises(ModelError, match="entries"):
        factor.factorise(values[1:])
    with pytest.raises(ModelError, match="Did you mean 'cholmod'"):
        analyse(pattern, "colmod")
