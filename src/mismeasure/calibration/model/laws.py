"""How each method's readings depend on a subject's latent value, in the engine's terms."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from operator import mul

import numpy as np
import pandas as pd

from mismeasure.arrays import Array, Numeric
from mismeasure.calibration.spec.scheme import OCCASION_SD, Scheme
from mismeasure.model.description import Link, Scalar, Term
from mismeasure.model.likelihoods.power import ROUGH_ERROR
from mismeasure.model.parameters import Derived
from mismeasure.study.predictor.regression import Predictor


@dataclass(frozen=True, eq=False)
class ReadingLaw:
    """One method's readings: `shift + slope * latent + occasion_slope * occasion effect + subject effect + error`.

    `shift` and its `links` have a row for each of the method's readings. `scale` is a rough size of the error.
    """

    shift: Predictor
    links: tuple[Link, ...]
    slope: Scalar
    occasion_slope: Scalar
    error_sd: Scalar
    power: Scalar | None
    typical: float | None
    subject_sd: Scalar | None
    scale: float


@dataclass(frozen=True, eq=False)
class LawWriter:
    """Writes laws, and keeps the parameters that they have `used` and the values `derived` from those.

    `unseen` lists, for each set of random readers, those whose effects are latents; any other effect is a parameter.
    `zeros` are the parameters fixed at zero. Every name that the engine sees starts with `prefix`, and has
    its kind of parameter in `kinds`.
    """

    scheme: Scheme
    unseen: Mapping[str, tuple[str, ...]]
    zeros: Collection[str]
    prefix: str = ""
    used: dict[str, str] = field(default_factory=dict)
    derived: dict[str, Derived] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)

    def use(self, name: str, kind: str = "real") -> str:
        self.kinds[self.prefix + name] = kind
        return self.used.setdefault(name, self.prefix + name)

    def derive(self, name: str, inputs: list[str], function: Callable[..., Numeric], kind: str = "real") -> str:
        """The inputs have no prefix, and do not count as used."""
        self.kinds[self.prefix + name] = kind
        return self.derived.setdefault(name, Derived(self.prefix + name, tuple(inputs), function)).names[0]

    @property
    def occasion_sd(self) -> str | None:
        return self.use(OCCASION_SD, "sd") if self.scheme.has_occasions else None

    def line(self, source: str, method: str) -> tuple[str | None, Scalar]:
        """The intercept and slope of one method's error-free value on another's."""
        scheme = self.scheme
        if method == source:
            return None, 1.0
        if scheme.methods[method].parent == source:
            return self.use(scheme.name(method, "Intercept"), "coefficient"), self.use(scheme.name(method, "slope"))
        steps = scheme.path(source) + scheme.path(method)
        names = list(dict.fromkeys(scheme.name(step, part) for step in steps for part in ("Intercept", "slope")))

        def line(*values: Numeric) -> tuple[Numeric, Numeric]:
            (a, b), (c, d) = (scheme.line(dict(zip(names, values)), name) for name in (source, method))
            return c - a * d / b, d / b

        return (
            self.derive(f"{method}~Intercept|{source}", names, lambda *values: line(*values)[0], "coefficient"),
            self.derive(f"{method}~slope|{source}", names, lambda *values: line(*values)[1]),
        )

    def values(self, draws: Mapping[str, Array]) -> dict[str, Array]:
        """Draws of all that the laws refer to, under the engine's names. A chain of lines is then a single line."""
        derived = {one.names[0]: one.function(*(draws[name] for name in one.inputs)) for one in self.derived.values()}
        return derived | {shown: draws[name] for name, shown in self.used.items()}

    def laws(self, anchor: str, readings: pd.DataFrame) -> dict[str, ReadingLaw]:
        """The law of each method in the readings, where the latent is the error-free value of `anchor`."""
        return {method: self._law(method, anchor, rows) for method, rows in readings.groupby("method", sort=False)}

    def _law(self, method: str, anchor: str, readings: pd.DataFrame) -> ReadingLaw:
        scheme, instrument = self.scheme, self.scheme.methods[method]
        intercept, slope = self.line(anchor, method)
        shift = _Shift({intercept: np.ones(len(readings))} if intercept else {})
        self._add_readers(shift, method, readings["reader"], None)
        if instrument.inherits:
            self._add_readers(shift, str(instrument.parent), readings["inherited"], scheme.name(method, "slope"))
        error_sd = scheme.name(method, "error_sd")
        return ReadingLaw(
            shift.predictor(),
            tuple(shift.links),
            slope,
            self.line(scheme.reference, method)[1] if scheme.has_occasions else 0.0,
            0.0 if error_sd in self.zeros else self.use(error_sd, "sd"),
            None if instrument.typical is None else self.use(scheme.name(method, "power")),
            instrument.typical,
            self.use(scheme.name(method, "subject_sd"), "sd") if instrument.has_subject_effects else None,
            ROUGH_ERROR * instrument.spread,
        )

    def _add_readers(self, shift: "_Shift", method: str, readers: pd.Series, slope: str | None) -> None:
        """The effects of a method's readers, times the `slope` of a method that inherits them. "" is no reader."""
        stem = self.scheme.name(method, "reader")
        codes = pd.Index(self.unseen.get(stem, ()), dtype=object).get_indexer(readers)
        if (codes >= 0).any():
            source = self.prefix + stem
            shift.links.append(Link(f"{source}~inherited" if slope else source, source, np.maximum(codes, 0)))
            shift.terms.append(Term(self.use(slope) if slope else 1.0, (shift.links[-1].name,), (codes >= 0) * 1.0))
        for reader in readers[codes < 0].unique():
            if effect := self.scheme.effect(method, reader):
                name = (
                    self.derive(f"{slope} * {effect}", [slope, effect], mul, "coefficient")
                    if slope
                    else self.use(effect, "coefficient")
                )
                shift.columns[name] = shift.columns.get(name, 0.0) + (readers == reader).to_numpy(float)


@dataclass(frozen=True, eq=False)
class _Shift:
    columns: dict[str, Array]
    terms: list[Term] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)

    def predictor(self) -> Predictor:
        design = np.column_stack(list(self.columns.values())) if self.columns else None
        return Predictor(design, tuple(self.columns), tuple(self.terms))
