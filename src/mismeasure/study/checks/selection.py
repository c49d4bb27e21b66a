"""A cohort that was enrolled on its first reading. That reading is then biased, and a second regresses to the mean."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtrc

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.study.checks.two_sample import CHANCE, MANY_ROWS

SHARP_EDGE = 2.0  # in sds from the mean: a column of many rows that ends sooner was cut there, or is skewed
BEYOND_EDGE = 0.05  # the least share of second readings that lie beyond the cut, once any shift is taken out


def refuse_enrolled(name: str, first: tuple[str, Array], second: tuple[str, Array], later: Sequence[str]) -> None:
    """Each reading is a column's name and its values. Replicates are exchangeable, so a second one lies beyond all n
    first ones with a chance of about 1 / n."""
    (chosen, a), (other, b) = first, second
    both, everyone = ~np.isnan(a + b), a[~np.isnan(a)]
    if (pairs := int(both.sum())) < MANY_ROWS:
        return
    drift = float(np.mean(b[both] - a[both]))
    side = np.sign(drift)
    edge = side * np.max(side * everyone)
    beyond = int(np.count_nonzero(side * (b[both] - drift - edge) > 0))
    is_cut = abs(edge - everyone.mean()) < SHARP_EDGE * everyone.std() and beyond >= BEYOND_EDGE * pairs
    has_drifted = abs(drift) > 3 * np.std(b[both] - a[both]) / np.sqrt(pairs)
    if is_cut and has_drifted and bdtrc(beyond - 1, pairs, 3 / len(everyone)) < CHANCE:
        raise ModelError(
            f"People seem to have been enrolled on a {'low' if side > 0 else 'high'} {chosen!r}: it stops at "
            f"{edge:.4g}, and {other!r} is {abs(drift):.3g} {'higher' if side > 0 else 'lower'} on average, by "
            f"regression to the mean. So {chosen!r} is no unbiased reading of {name!r}, and no shift makes it one. "
            f"Make it a surrogate: Classical({[other, *later]!r}, surrogates={chosen!r})."
        )
