"""Further modes in the sd of a structured effect.

A signal of a short wavelength, such as the seasons in a long series, is noise to a field with a small sd and a pattern
to one with a large sd. Each reading is a mode, and the valley between them can be hundreds of log units deep.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import logsumexp

from mismeasure.arrays import Array
from mismeasure.exceptions import ConvergenceError
from mismeasure.inference.approximation import Approximation
from mismeasure.inference.laplace.conditional import Split
from mismeasure.inference.laplace.mode import Mode, find_mode
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.numerics.quadrature import normalise
from mismeasure.inference.sampling.importance import weighted_sample
from mismeasure.inference.sampling.proposal import Mixture

PROFILE_STEP, MOST_PROFILE_STEPS = 0.8, 14  # on the log scale
FURTHEST = 2.0  # on the log scale: another sd is followed while moving it this far could make a weighty mode
INNER_STEPS, STRIDE = 8, 2.0  # a free field leaves the other sds less curvature, so Newton's step is too short
NEGLIGIBLE = 15.0  # a mode that is lower by this much in log mass
DRAWS = 16_384


def find_modes(target: LogPosterior, first: Mode | None = None) -> list[Mode]:
    """The modes that hold any of the posterior, heaviest first."""
    modes = [first or find_mode(target)]
    for start in _profile_peaks(target, modes):
        try:
            found = find_mode(target, (start, 0.3 * modes[0].basis))
        except ConvergenceError:
            if target.evaluate(start[None], gradient=False)[0][0] > modes[0].log - NEGLIGIBLE:
                raise
            continue
        if all(np.linalg.norm(np.linalg.solve(found.basis, mode.point - found.point)) > 2 for mode in modes):
            modes[:] = sorted([*modes, found], key=_log_mass, reverse=True)
    return modes[:1] + [mode for mode in modes[1:] if _log_mass(mode) > _log_mass(modes[0]) - NEGLIGIBLE]


def _log_mass(mode: Mode) -> float:
    return float(mode.log + np.linalg.slogdet(mode.basis)[1])


def _profile_peaks(target: LogPosterior, modes: list[Mode]) -> Iterator[Array]:
    """Raise each field's sd from the first of the `modes`, as it then stands, until even the roughest patterns are
    free. Yields the points at which the density peaks again."""
    coordinates = target.coordinates
    for field in target.model.fields:
        columns = [coordinates.column(scalar) for scalar in field.parameters]
        for column in (c for c in columns if c < coordinates.size and coordinates.free[c].kind == "sd"):
            mode = modes[0]
            weights = field.weights(*coordinates.values(mode.point[None])[0, columns])
            stiffest = np.max(sum(weight * matrix.diagonal() for weight, matrix in zip(weights, field.structures)))
            steps = int(min(0.5 * np.log(stiffest * field.scale**2) / PROFILE_STEP, MOST_PROFILE_STEPS))
            if steps > 1:
                points, log = _profile(target, mode, column, steps)
                log = np.r_[mode.log, log, -np.inf]
                yield from points[(log[1:-1] > log[:-2]) & (log[1:-1] >= log[2:])]


def _profile(target: LogPosterior, mode: Mode, column: int, steps: int) -> tuple[Array, Array]:
    """The best points found with one coordinate raised step by step, and their log densities.

    Another sd may have taken up the pattern, and must give way. A few steps on the mode's own curvature let it.
    """
    is_log = target.coordinates.is_log
    basis = Split.of(mode.basis, np.union1d(np.flatnonzero(~is_log), column)).basis
    points = mode.point + PROFILE_STEP * np.outer(np.arange(1, steps + 1), np.arange(len(is_log)) == column)
    best, highest, active = points.copy(), np.full(steps, -np.inf), np.arange(steps)
    for _ in range(INNER_STEPS):
        log, slopes = target.evaluate(points[active], gradient=bool(basis.size))
        is_higher = log > highest[active]
        best[active[is_higher]], highest[active[is_higher]] = points[active[is_higher]], log[is_higher]
        points[active] += np.clip(STRIDE * slopes @ basis @ basis.T, -1, 1)
        hope = log + FURTHEST * np.abs(slopes[:, basis.any(1)]).sum(1)
        active = active[(np.linalg.norm(slopes @ basis, axis=1) > 0.5) & (hope > mode.log - NEGLIGIBLE)]
        if not len(active):
            break
    return best, highest


def merged(modes: Sequence[Mode], parts: Sequence[Approximation]) -> Approximation:
    """One sample from the posteriors that were found around each mode. Those may overlap, so each keeps only the
    points that are nearest to its own mode."""
    roots, rng = np.array([mode.basis for mode in modes]), np.random.default_rng(0)
    nearness = Mixture(np.ones(len(modes)), np.array([mode.point for mode in modes]), roots)
    draws = [part.sample(DRAWS, rng) for part in parts]
    kept = [own[nearness.log_parts(own).argmax(0) == k] for k, own in enumerate(draws)]
    log = np.repeat([part.log_evidence for part in parts], [len(own) for own in kept]) - np.log(DRAWS)
    apart = np.abs(modes[0].point - modes[1].point) / np.linalg.norm(roots[0], axis=1)
    return weighted_sample(np.concatenate(kept), normalise(log)[1], float(logsumexp(log)), int(apart.argmax()))
