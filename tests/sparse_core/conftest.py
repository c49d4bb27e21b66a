import numpy as np
import pytest
from scipy import sparse


def _differences(size, order=1):
    return sparse.csr_array(np.diff(np.eye(size), order, axis=0))


def _lattice(*sides):
    total = sparse.csr_array((1, 1))
    for side in sides:
        total = sparse.kronsum(total, _differences(side).T @ _differences(side))
    return sparse.csr_array(total)


def _random(size, degree, rng):
    return sparse.random_array((size, size), density=min(1, degree / size), rng=rng)


def _bordered(graph, count):
    return sparse.block_array([[graph, np.ones((graph.shape[0], count))], [None, np.ones((count, count))]])


GRAPHS = {
    "single": lambda rng: sparse.eye_array(1),
    "diagonal": lambda rng: sparse.eye_array(40),
    "chain": lambda rng: _lattice(50),
    "cycle": lambda rng: sum(sparse.eye_array(60, k=k) for k in (1, 2, 58, 59)),
    "band": lambda rng: sum(sparse.eye_array(200, k=k) for k in range(21)),
    "dense": lambda rng: sparse.csr_array(np.ones((151, 151))),
    "arrowhead": lambda rng: _bordered(sparse.eye_array(301), 10),
    "lattice": lambda rng: _lattice(20, 20),
    "bordered lattice": lambda rng: _bordered(_lattice(13, 17), 3),
    "cube": lambda rng: _lattice(13, 13, 13),
    "forest": lambda rng: _random(300, 0.7, rng),
    "irregular": lambda rng: _random(500, 3, rng),
    "parts": lambda rng: sparse.block_diag([_lattice(7, 9), sparse.eye_array(3), _random(90, 4, rng)]),
}


def _definite(graph, rng):
    """Random values on the graph, with a dominant diagonal."""
    half = sparse.csr_array(sparse.triu(graph, 1), dtype=float)
    half.data = rng.normal(size=half.nnz)
    both = half + half.T
    return both + sparse.diags_array(abs(both).sum(axis=1) + rng.uniform(0.1, 1, both.shape[0]))


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.fixture(params=GRAPHS)
def matrix(request, rng):
    return _definite(GRAPHS[request.param](rng), rng)


@pytest.fixture(params=["numba", "cholmod"])
def backend(request):
    if request.param == "cholmod":
        pytest.importorskip("sksparse.cholmod")
    return request.param


@pytest.fixture
def lattice():
    """Makes the singular precision of a first-order random walk on a grid."""
    return _lattice


@pytest.fixture
def differences():
    return _differences


@pytest.fixture
def random_matrix(rng):
    return lambda size, degree: _definite(_random(size, degree, rng), rng)
