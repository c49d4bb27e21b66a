"""A survey's design as it stands in the data: each row's weight and cluster, and each cluster's stratum."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.description import Model
from mismeasure.model.independence import IndependentUnits, independent_units
from mismeasure.study.data.columns import Coded, spell
from mismeasure.study.data.frames import LISTED, Frame
from mismeasure.study.predictor.units import ROWS
from mismeasure.study.survey.design import Survey, evaluated
from mismeasure.wording import counted

SAME_WEIGHT = 1e-6  # the relative difference that a file's rounding may leave
LEAST_SHAPE = 0.1  # of a Dirichlet law: with less, half the clusters would all but vanish from every draw
TINY = 1e-9  # keeps a variance or a weight above zero


@dataclass(frozen=True, eq=False)
class SurveySample:
    """`weights`, which average one, and `cluster` have an entry for each row of `frame`, which are those of the fit.

    `stratum` has one for each cluster of the whole sample, even if none of its rows is fitted, and never falls.
    `factors` has one for each stratum: what the squared deviations of its clusters' totals are multiplied by. `degrees`
    are those of freedom, the clusters less the strata that have a row in the fit.
    """

    design: Survey
    frame: Frame
    weights: Array
    cluster: Array
    stratum: Array
    factors: Array
    degrees: int

    @property
    def effective_rows(self) -> float:
        """Kish's count of the equally weighted rows that would be as precise."""
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights))

    def describe(self) -> Iterator[str]:
        design = self.design
        drawn = counted(len(self.stratum), "cluster" if design.clusters else "row")
        strata = f" in {len(self.factors):,} strata ({design.strata})" * bool(design.strata)
        yield f"The sample has {drawn}{f' ({design.clusters})' * bool(design.clusters)}{strata}."
        if design.weights:
            spread, effective = self.weights.max() / self.weights.min(), round(self.effective_rows)
            yield (
                f"The weights ({design.weights}) vary {spread:,.1f}-fold, and leave the precision of "
                f"{counted(effective, 'equally weighted row')}."
            )
        if lonely := np.count_nonzero(np.bincount(self.stratum) == 1) * (design.lonely != "refuse"):
            yield f"Strata with only one cluster: {lonely:,}, treated by lonely={design.lonely!r}."
        correction = f", and the finite population correction ({design.fpc})" * bool(design.fpc)
        yield f"Intervals follow the design, with {counted(self.degrees, 'degree')} of freedom{correction}."

    def deviations(self, totals: Array) -> Array:
        """D such that D'D is the design's covariance of the sum of `totals`, which has a row for each cluster.

        Any further rows are the independent units of an external study. A stratum's only cluster is measured from
        zero, which is the overall mean of scores.
        """
        others = len(totals) - len(self.stratum)
        stratum = np.append(self.stratum, np.full(others, len(self.factors)))
        factors, sizes = np.append(self.factors, others / max(others - 1, 1)), np.bincount(stratum)
        means = np.zeros((len(sizes), totals.shape[1]))
        np.add.at(means, stratum, totals)
        means *= ((sizes > 1) / sizes)[:, None]
        return np.sqrt(factors[stratum])[:, None] * (totals - means[stratum])

    def covariance(self, totals: Array) -> Array:
        deviations = self.deviations(totals)
        return deviations.T @ deviations

    def design_effect(self, values: Array, weights: Array, clusters: Array) -> float:
        """The variance of a weighted total, over that among as many independent units as the weights add up to.

        It allows for the degrees of freedom, and is at least Kish's. `clusters` are those of `clusters_of`.
        """
        centred = values - np.average(values, weights=weights)
        totals = np.bincount(clusters, weights * centred, len(self.stratum))
        found = self.widening**2 * self.covariance(totals[:, None]).item() / max(weights @ centred**2, 1e-300)
        return float(max(found, weights @ weights / weights.sum()))

    @property
    def widening(self) -> float:
        """Of a normal 95% interval, to Student's on the design's degrees of freedom."""
        return float(stdtrit(self.degrees, 0.975) / ndtri(0.975))

    def replicate_weights(self, count: int, rng: np.random.Generator) -> Array:
        """Positive weights as (draw, row), by which a mean varies as in the design, times `widening`.

        Each stratum's total is dealt among its n clusters by a Dirichlet(a) law, which gives their factors the variance
        (n - 1) / (n a + 1). With very few clusters that cannot be enough, and independent gamma factors add the rest.
        """
        sizes = np.bincount(self.stratum)
        wanted = np.maximum(self.widening**2 * self.factors * np.maximum(sizes - 1, 1) / sizes, TINY)
        shape = np.maximum(((sizes - 1) / wanted - 1) / sizes, LEAST_SHAPE)
        dealt = (sizes - 1) / (sizes * shape + 1)
        rest = np.maximum((wanted - dealt) / (1 + dealt), TINY)[self.stratum]
        shares = rng.standard_gamma(shape[self.stratum], (count, len(self.stratum)))
        means = np.add.reduceat(shares, sizes.cumsum() - sizes, axis=1) / sizes
        factors = np.maximum(shares / means[:, self.stratum] * rng.gamma(1 / rest, rest, shares.shape), TINY)
        return factors.astype(np.float32).take(self.cluster, 1) * self.weights.astype(np.float32)

    def weighted(self, model: Model) -> Model:
        """Every table gets the weights of the rows that it is linked to. An external study's are one."""
        units = independent_units(model, links_only=True)
        remedy = "Remove that random effect or `by`; the design's `clusters` allow for the likeness of their rows."
        weights = np.nan_to_num(self._of_units(units, self.weights, SAME_WEIGHT, "weights", remedy), nan=1.0)
        self.clusters_of(model)
        return replace(model, tables=tuple(replace(t, weights=weights[units.labels[t.name]]) for t in model.tables))

    def clusters_of(self, model: Model) -> IndependentUnits:
        """The cluster of each row of each table. The units of an external study are numbered after the clusters."""
        units = independent_units(model, links_only=True)
        remedy = "Name in the design's `clusters` a column whose levels hold those rows together."
        cluster = self._of_units(units, self.cluster, 0.0, "clusters of the design", remedy)
        others = np.flatnonzero(np.isnan(cluster))
        cluster[others] = len(self.stratum) + np.arange(len(others))
        labels = {name: cluster[own].astype(int) for name, own in units.labels.items()}
        return IndependentUnits(len(self.stratum) + len(others), labels)

    def _of_units(self, units: IndependentUnits, values: Array, tolerance: float, what: str, remedy: str) -> Array:
        """The value that each unit's rows share, or NaN if it has no row of the survey."""
        shared, unit = np.full(units.count, np.nan), units.labels[ROWS]
        shared[unit] = values
        if (differs := np.abs(shared[unit] - values) > tolerance * values).any():
            raise ModelError(
                f"Rows that share a random effect or a true value have different {what}: see "
                f"{self.frame.where(differs)}. {remedy}"
            )
        return shared


def read_sample(design: Survey, source: Frame, kept: Array, frame: Frame) -> SurveySample:
    """`frame` holds the rows `kept` of the `source`."""
    strata = source.categories(design.strata) if design.strata else Coded(np.zeros(source.rows, np.intp), ("",))
    within = source.categories(design.clusters).codes if design.clusters else np.arange(source.rows)
    placed, cluster = (strata.codes >= 0) & (within >= 0), np.full(source.rows, -1)
    strata = strata.keeping(np.bincount(strata.codes[placed], minlength=len(strata.levels)) > 0)
    keys, cluster[placed] = np.unique((strata.codes * source.rows + within)[placed], return_inverse=True)
    stratum = keys // source.rows
    sizes = np.bincount(stratum)
    factors = _factors(design, strata, sizes, _unsampled(design, source, np.where(placed, strata.codes, -1), sizes))
    present = np.unique(cluster[kept])
    if (degrees := len(present) - len(np.unique(stratum[present]))) < 1:
        raise DataError(
            "No stratum has two clusters among the rows that are fitted, so the design gives no standard error. "
            "Check that `strata` and `clusters` are not swapped."
        )
    weights = design.raw_weights(source)[kept]
    return SurveySample(design, frame, weights / weights.mean(), cluster[kept], stratum, factors, degrees)


def _unsampled(design: Survey, source: Frame, stratum: Array, sizes: Array) -> Array:
    """The share of each stratum's clusters that was not drawn."""
    if design.fpc is None:
        return np.ones(len(sizes))
    values, placed, what = evaluated(design.fpc, source), stratum >= 0, f"`fpc` ({design.fpc!r})"
    source.refuse(placed & ~(values >= 0), f"{what} is empty or negative", "Correct those cells.")
    given = np.empty(len(sizes))
    given[stratum[placed]] = values[placed]
    remedy = "Give each stratum one share, or one number of clusters in the population."
    source.refuse(placed & ~np.isclose(values, given[stratum], SAME_WEIGHT, 0), f"{what} varies in a stratum", remedy)
    if given.max() <= 1:
        return 1 - given
    source.refuse(placed & (values < sizes[stratum]), f"{what} is less than the number of clusters drawn", remedy)
    return 1 - sizes / given


def _factors(design: Survey, strata: Coded, sizes: Array, unsampled: Array) -> Array:
    """n / (n - 1) for n clusters, times the finite population correction."""
    factors, is_lonely = unsampled * sizes / np.maximum(sizes - 1, 1), (sizes == 1) & (unsampled > 0)
    if not is_lonely.any() or is_lonely.all() or design.lonely == "adjust":
        return factors
    if design.lonely == "refuse":
        names = [spell(strata.levels[k]) for k in np.flatnonzero(is_lonely)]
        raise DataError(
            f"These strata of {design.strata!r} have only one cluster, which says nothing of their variance: "
            f"{', '.join(names[:LISTED])}{', ...' * (len(names) > LISTED)}. If you removed rows, put them back and "
            "use `subgroup`. Otherwise merge such a stratum with a like one, or give Survey lonely='adjust' (which "
            "errs on the safe side), lonely='average' or lonely='certainty'."
        )
    return factors * ~is_lonely / (1 - is_lonely.mean() if design.lonely == "average" else 1)
