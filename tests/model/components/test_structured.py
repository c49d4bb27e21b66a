"""Each structured component against a dense twin built from its definition."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse

import mismeasure as mm

EVEN, UNEVEN = np.arange(9.0), np.array([0, 1, 2, 5, 6, 10, 11, 17.0])
EDGES = [("a", "b"), ("b", "c"), ("c", "a"), ("c", "d"), ("e", "f"), ("f", "g")]
REGIONS = np.array(list("abcdefgh"))


def covariance(component, levels, *values):
    """The covariance at the levels, by dense algebra on the field. Its log-determinant and pins are checked too."""
    block = component.describe("u", np.asarray(levels), 1.0)
    (field,) = block.fields
    precision = sum(w * s.toarray() for w, s in zip(field.weights(*values), field.structures, strict=True))
    basis = np.eye(field.size) if field.constraints is None else linalg.null_space(field.constraints.toarray())
    eigenvalues, vectors = np.linalg.eigh(basis.T @ precision @ basis)
    assert np.allclose(eigenvalues[: field.flat], 0, atol=1e-9)
    assert field.log_determinant(*values) == pytest.approx(np.log(eigenvalues[field.flat :]).sum(), abs=1e-7)
    free = np.setdiff1d(np.arange(field.size), field.pins)
    assert np.linalg.matrix_rank(precision) == len(free) == np.linalg.matrix_rank(precision[np.ix_(free, free)])
    curves = basis @ vectors if field.basis is None else field.basis @ basis @ vectors
    flat, root = curves[:, : field.flat], curves[:, field.flat :] / np.sqrt(eigenvalues[field.flat :])
    root = (root - flat @ (flat.T @ root))[block.nodes]
    return root @ root.T


def scaled(matrix):
    return matrix / np.exp(np.log(matrix.diagonal()).mean())


def intrinsic(root):
    return scaled(np.linalg.pinv(root.T @ root, 1e-11, hermitian=True))


def besag_twin():
    eye = np.eye(4)
    parts = eye[[0, 1, 2, 2]] - eye[[1, 2, 0, 3]], np.diff(np.eye(3), axis=0)
    return linalg.block_diag(*map(intrinsic, parts), 1.0)


@pytest.mark.parametrize("times", [EVEN, UNEVEN])
def test_rw1_is_centred_brownian_motion(times):
    centring = np.eye(len(times)) - 1 / len(times)
    twin = scaled(centring @ np.minimum.outer(times, times) @ centring)
    assert covariance(mm.RW1(), times, 0.7) == pytest.approx(0.49 * twin)


@pytest.mark.parametrize("times", [EVEN, UNEVEN, UNEVEN[:3]])
def test_rw2_penalises_changes_of_slope(times):
    gaps = np.diff(times)[:, None]
    bends = np.diff(np.diff(np.eye(len(times)), axis=0) / gaps, axis=0) / np.sqrt((gaps[1:] + gaps[:-1]) / 2)
    assert covariance(mm.RW2(), times, 2.0) == pytest.approx(4 * intrinsic(bends))


@pytest.mark.parametrize(("times", "period"), [(EVEN, None), (UNEVEN, None), (UNEVEN, 24.5), (EVEN[:3], None)])
def test_cyclic_walks(times, period):
    eye, gaps = np.eye(len(times)), np.diff(times, append=period or times[-1] + 1)[:, None]
    slopes = (np.roll(eye, -1, 0) - eye) / gaps
    bends = (slopes - np.roll(slopes, 1, 0)) / np.sqrt((gaps + np.roll(gaps, 1)) / 2)
    assert covariance(mm.RW1(cyclic=True, period=period), times, 1.0) == pytest.approx(intrinsic(slopes * gaps**0.5))
    assert covariance(mm.RW2(cyclic=True, period=period), times, 1.0) == pytest.approx(intrinsic(bends))


def test_the_two_ends_of_a_full_period_are_one_point():
    nodes = mm.RW2(cyclic=True, period=24).describe("hour", np.arange(25), 1.0).nodes
    assert nodes.tolist() == [*range(24), 0]


@pytest.mark.parametrize("walk", [mm.RW1, mm.RW2, mm.AR1])
def test_units_dates_and_ordered_labels(walk):
    values = (1.0, 0.5)[: 1 + (walk is mm.AR1)]
    want = covariance(walk(), UNEVEN, *values)
    dates = np.datetime64("2020-02-20") + UNEVEN.astype("timedelta64[D]")
    assert covariance(walk(), 1000 + 1e-3 * UNEVEN, *values) == pytest.approx(want, abs=1e-6)
    assert covariance(walk(), dates, *values) == pytest.approx(want)
    by_label = covariance(walk(levels=["low", "mid", "high", "top"]), ["high", "low", "mid", "top"], *values)
    assert by_label == pytest.approx(covariance(walk(), range(4), *values)[np.ix_([2, 0, 1, 3], [2, 0, 1, 3])])


def test_levels_too_close_for_double_precision_share_a_node():
    assert mm.RW2().describe("u", np.array([0, 0.3, 0.3 + 1e-9, 0.7, 1]), 1.0).nodes.tolist() == [0, 1, 1, 2, 3]


@pytest.mark.parametrize("rho", [-0.6, 0.0, 0.9])
@pytest.mark.parametrize("times", [EVEN, UNEVEN, EVEN[:2]])
def test_ar1_counts_the_steps_between_levels(times, rho):
    assert covariance(mm.AR1(), times, 3.0, rho) == pytest.approx(9 * rho ** np.abs(times[:, None] - times))


def adjacency():
    matrix = pd.DataFrame(0, REGIONS, REGIONS)
    for a, b in EDGES:
        matrix.loc[a, b] = matrix.loc[b, a] = 1
    return matrix


@pytest.mark.parametrize(
    "graph",
    [
        EDGES,
        EDGES + [(b, a) for a, b in EDGES] + [("h", "h")],
        pd.DataFrame([*EDGES, ("h", None)]),
        {"c": ["a", "b", "d"], "a": ["b"], "f": ["e", "g"], "h": []},
        adjacency(),
        adjacency().iloc[::-1, ::-1],
        adjacency().to_numpy(),
        sparse.triu(adjacency().to_numpy()),
    ],
)
def test_besag_with_two_parts_and_an_island(graph):
    assert covariance(mm.Besag(graph), REGIONS, 0.5) == pytest.approx(0.25 * besag_twin())


def test_a_graph_may_hold_regions_that_have_no_rows():
    assert covariance(mm.Besag(EDGES), ["b", "f"], 1.0) == pytest.approx(besag_twin()[np.ix_([1, 5], [1, 5])])
    from_one = covariance(mm.Besag(adjacency().to_numpy()), [2, 8], 1.0)
    assert from_one == pytest.approx(besag_twin()[np.ix_([1, 7], [1, 7])])


@pytest.mark.parametrize("phi", [0.0, 0.3, 0.99])
def test_bym2_mixes_besag_and_independent_effects(phi):
    want = 4 * (phi * besag_twin() + (1 - phi) * np.eye(8))
    assert covariance(mm.BYM2(EDGES), REGIONS, 2.0, phi) == pytest.approx(want, abs=1e-9)


def test_generic():
    root = np.random.default_rng(0).normal(size=(12, 9))
    assert covariance(mm.Generic(root.T @ root), EVEN, 2.0) == pytest.approx(4 * np.linalg.inv(root.T @ root))
    first, second = (np.diff(np.eye(9), order, axis=0) for order in (1, 2))
    assert covariance(mm.Generic(1e6 * first.T @ first), EVEN, 1.0) == pytest.approx(intrinsic(first))
    smooth = mm.Generic(sparse.csr_array(second.T @ second), null_space=np.vander(EVEN, 2))
    assert covariance(smooth, EVEN, 1.0) == pytest.approx(intrinsic(second))


def test_a_structure_with_no_log_determinant_is_factorised():
    class Leroux(mm.StructuredComponent):
        def hyperparameters(self):
            return (mm.Parameter("share", mm.BetaPrior(1, 1), "probability"),)

        def structure(self, levels):
            return mm.Structure([steps.T @ steps, np.eye(9)], lambda share: (share, 1 - share))

    steps = np.diff(np.eye(9), axis=0)
    assert covariance(Leroux(), EVEN, 2.0, 0.8) == pytest.approx(
        4 * np.linalg.inv(0.8 * steps.T @ steps + 0.2 * np.eye(9))
    )
    assert [p.name for p in Leroux().describe("t", EVEN, 1.0).parameters] == ["sd(t)", "share(t)"]


BENDS = np.diff(np.eye(9), 2, axis=0)


@pytest.mark.parametrize(
    ("make", "levels", "message"),
    [
        (mm.RW1, ["a", "b", "c"], "no order"),
        (mm.RW2, [1, 2], "at least 3 levels"),
        (lambda: mm.RW1(cyclic=True), [0, 1, 2.5], "Give `period`"),
        (lambda: mm.RW1(cyclic=True, period=2), [0, 1, 3], "more than the period"),
        (lambda: mm.RW1(period=2), [0, 1], "cyclic=True"),
        (lambda: mm.RW1(sd=-1), [0, 1], "cannot be negative"),
        (lambda: mm.RW1(levels=3), [0, 5], "no level 5"),
        (mm.AR1, [0, 1, 2.5], "whole steps"),
        (mm.AR1, [0, 1, 1e9], "more than 1,000,000 steps"),
        (lambda: mm.Besag([(0, 1), (1, 2)]), [1, 2, 3], "Spell them alike"),
        (lambda: mm.Besag([(1, 2), (2, 3)]), ["1", "2", "3"], "Spell them alike"),
        (lambda: mm.Besag(adjacency().to_numpy()), [2, 3], "unclear"),
        (lambda: mm.Besag(-adjacency()), REGIONS, "not negative"),
        (lambda: mm.Besag(adjacency() / np.arange(1, 9)), REGIONS, "symmetric"),
        (lambda: mm.Besag({"a": []}), ["a"], "no edges"),
        (lambda: mm.Besag("graph.csv"), ["a"], "read_graph"),
        (lambda: mm.Generic(BENDS.T @ BENDS), EVEN, "null_space"),
        (lambda: mm.Generic(np.eye(9), null_space=EVEN), EVEN, "not zero"),
        (lambda: mm.Generic(-np.eye(9)), EVEN, "indefinite"),
        (lambda: mm.Generic(np.eye(4)), EVEN, "9 levels, but its matrix has 4 rows"),
        (lambda: mm.Generic(np.triu(np.ones((9, 9)))), EVEN, "symmetric"),
    ],
)
def test_refusals(make, levels, message):
    with pytest.raises(mm.MismeasureError, match=message):
        make().describe("u", np.array(levels), 1.0)
