"""A first approximation by independent components: the directions in which the posterior is skewed, and its law along
each of them."""

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.approximation import PROBITS, invert_cdf, unit_rows
from mismeasure.inference.laplace.conditional import Expansions
from mismeasure.inference.laplace.expansion import PROBE, Shape
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.variational.components import IndependentComponents

SKEWED = 0.12  # a smaller third derivative is left to the first-order correction of each marginal
DOMINANT = 0.4  # a larger one can hide others from a probe that meets both
ABSORBED, UNBLURRED = 1e-3, 0.8  # shares of a parameter's variance that lie off the dominant walls
STEP, REACH = 1.0, 3.7  # of a line scan, in the signed root of twice the fall of the log density
MOST_STEPS = 12


def starting_components(target: LogPosterior, joint: Expansions, shape: Shape) -> IndependentComponents:
    """The skewed components are the laws along lines through the mode. The others are the expansion's own."""
    directions = _skewed_directions(_sharpened(target, joint, shape.third_derivatives), SKEWED)
    basis, count = joint.basis[0] @ np.linalg.qr(directions.T, mode="complete")[0], len(directions)
    quantiles = _line_quantiles(target, joint.mode[0], basis[:, :count].T)
    shift = basis[:, count:] @ np.linalg.solve(basis, joint.mean[0] - joint.mode[0])[count:]
    return IndependentComponents.standardised(joint.mode[0] + shift, basis, quantiles)


def _sharpened(target: LogPosterior, joint: Expansions, thirds: Array) -> Array:
    """The probes' `thirds`, with those measured again that a dominant wall has blurred.

    A contrast with an empty reference level points mostly at that level's wall, and hardly feels its own. So probe
    along each wall's own direction, and along what is left of each parameter's once the walls are taken out.
    """
    walls, basis = _skewed_directions(thirds, DOMINANT), joint.basis[0]
    if not len(walls):
        return thirds
    own = unit_rows(basis) * target.coordinates.is_reported[:, None]
    rest = own - own @ walls.T @ walls
    share = (rest**2).sum(1)
    steps = PROBE * np.vstack([walls, unit_rows(rest[(share > ABSORBED) & (share <= UNBLURRED)])]) @ basis.T
    log, slopes = target.evaluate(joint.mean + np.vstack([0 * steps[0], steps, -steps]))
    above, below = np.split(slopes[1:], 2)
    again = (above + below - 2 * slopes[0]) @ basis / PROBE**2
    return np.vstack([again, thirds[share > UNBLURRED]]) if np.isfinite(log).all() else thirds


def _skewed_directions(thirds: Array, least: float) -> Array:
    """A term f(a . z) of the log density makes T(u, u, .) a multiple of a, whatever u is. So take the longest row,
    remove its direction from the others, and repeat."""
    directions = []
    while (lengths := np.linalg.norm(thirds, axis=1)).max() > least:
        directions.append(direction := thirds[lengths.argmax()] / lengths.max())
        thirds = thirds - np.outer(thirds @ direction, direction)
    return np.reshape(directions, (-1, thirds.shape[1]))


def _line_quantiles(target: LogPosterior, mode: Array, lines: Array) -> Array:
    """The quantiles of t under the density at mode + t * line, for each of the `lines`.

    With r the signed root of twice the log density's fall, t is a smooth function of r even at a wall, and r has the
    density phi(r) dt/dr. Each side of each line is walked in steps of about `STEP` in r. A step that overshoots is
    shortened, and a side that meets a bound, or rises again, is continued in a straight line.
    """
    from scipy.interpolate import PchipInterpolator

    rays = np.vstack([lines, -lines])
    (top,), (slope,) = target.evaluate(mode[None])
    walks, step = [[(0.0, 0.0)] for _ in rays], np.full(len(rays), STEP)
    root, distance = np.zeros((2, len(rays)))
    for _ in range(MOST_STEPS):
        if not len(active := np.flatnonzero(root < REACH)):
            break
        trial = (distance + step)[active]
        log = target.evaluate(mode + trial[:, None] * rays[active], gradient=False)[0]
        rise = np.sqrt(2 * np.maximum(top + trial * (rays[active] @ slope) - log, 0)) - root[active]
        is_kept = (rise > 0) & (rise < 2 * STEP)
        kept = active[is_kept]
        root[kept], distance[kept] = root[kept] + rise[is_kept], trial[is_kept]
        step[active] *= np.where(rise > 0, np.clip(STEP / np.maximum(rise, 1e-9), 0.25, 2), 0.5)
        for k in kept:
            walks[k].append((root[k], distance[k]))
    fine, quantiles = np.linspace(-6, 6, 241), np.empty((len(lines), len(PROBITS)))
    for k in range(len(lines)):
        above, below = (_extended(np.array(walks[ray]), step[ray]) for ray in (k, k + len(lines)))
        curve = PchipInterpolator(*np.vstack([-below[:0:-1], above]).T)
        mass = np.exp(-0.5 * fine**2) * curve(fine, 1)
        quantiles[k] = invert_cdf(curve(fine), (np.cumsum(mass) - 0.5 * mass) / mass.sum())
    return quantiles


def _extended(walk: Array, step: float) -> Array:
    """A walk's pairs (r, t), and two more at the pace of its next step. The last is beyond any r of interest."""
    return np.vstack([walk, walk[-1] + np.outer([1, 7], [STEP, step])])
