"""Groups the rows of a table by what is unknown in them.

Rows with the same pattern of known, hidden and bounded values share one integral. With many incomplete variables nearly
every row would have a pattern of its own. But variables that enter every equation alike differ only in their
coefficients. So a row's unknown ones are put in numbered slots, each term reads the coefficient of whichever variable
its slot holds in that row, and rows need only agree in how many slots they fill.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.inference.numerics.small_matrices import total
from mismeasure.inference.units.bound_model import BoundEquation, BoundTable, BoundTerm, is_constant
from mismeasure.model.description import Latent
from mismeasure.model.priors import LOG_TWO_PI

FEWEST_VALUES = 4  # in a row; with fewer there are at most a few patterns, and the equations are quicker one by one
GROUP_OVERHEAD = 20_000  # in units of `_work`: what Python's own time for one more group comes to over a fit
KNOWN, FREE, BOUNDED, BINARY = range(4)


def _states(latent: Latent) -> Array:
    """KNOWN, FREE, BOUNDED or BINARY in each row. The last stands for any number of classes."""
    unknown = np.ones(len(latent.guess), bool) if latent.known is None else np.isnan(latent.known)
    bounded = sum(np.isfinite(bound) for bound in (latent.lower, latent.upper) if bound is not None) > 0
    return unknown * (BINARY if latent.classes else FREE + bounded)


def joint_equations(rows: BoundTable, supplied: frozenset[str]) -> list[BoundEquation]:
    """The equations that form one multivariate normal: Gaussian, alike in all rows, and linear in each continuous value
    with a coefficient that no row changes."""
    own = [latent for latent in rows.latents if latent.name not in supplied]
    if len(own) < FEWEST_VALUES:
        return []
    continuous = {latent.name for latent in own if not latent.classes}

    def fits(term: BoundTerm) -> bool:
        return not term.variables & continuous or (term.is_single and (term.weight is None or is_constant(term.weight)))

    return [
        equation
        for equation in rows.equations
        if equation.is_gaussian and not equation.log_sd and equation.observed.all() and all(map(fits, equation.terms))
        if all(is_constant(column) for name, column in equation.columns.items() if name != "y")
    ]


def interchangeable(rows: BoundTable, supplied: frozenset[str], joint: Sequence[BoundEquation]) -> list[Latent]:
    """The latents that slots can hold. Each is a whole term of any equation that reads it, once and with a coefficient.
    A continuous one has its law in `joint`, and is in no non-Gaussian equation but the one that has the most."""
    own = [latent for latent in rows.latents if latent.name not in supplied]
    if len(own) < FEWEST_VALUES:
        return []
    barred: set[str | None] = set()
    for equation in rows.equations:
        seen = [name for term in equation.terms for name in term.variables]
        barred.update(equation.in_sd, (name for name in seen if seen.count(name) > 1))
        barred.update(*(term.variables for term in equation.terms if term.column is None or not term.is_single))
        if equation.is_gaussian and equation not in joint:
            barred.add(equation.response)
    continuous = {latent.name for latent in own if not latent.classes}
    barred.update(*sorted((e.variables & continuous for e in rows.equations if not e.is_gaussian), key=len)[:-1])
    laws = {equation.response for equation in joint}
    return [v for v in own if v.name not in barred and (v.classes == 2 or (not v.classes and v.name in laws))]


def patterns(rows: BoundTable, supplied: frozenset[str], padded: bool = True) -> Iterator[Array]:
    """The positions of each group's rows, rising. If `padded`, a small group may join one that has more slots."""
    pooled = interchangeable(rows, supplied, joint_equations(rows, supplied))
    varied = (v for v in rows.latents if any(part is not None for part in (v.known, v.lower, v.upper)))
    digits = [_states(v) for v in varied if v.name not in supplied and v not in pooled]
    digits += [e.observed for e in rows.equations if not e.is_gaussian and not e.observed.all()]
    states = np.array([_states(latent) for latent in pooled]).reshape(-1, rows.size)
    for alike in _split(digits + [(states == BOUNDED).sum(0)] * bool(pooled), np.arange(rows.size)):
        if not pooled:
            yield alike
            continue
        counts = np.array([(states[:, alike] == kind).sum(0) for kind in (FREE, BINARY)])
        yield from _split(list(_padded(counts) if padded else counts), alike)


def _split(digits: Sequence[Array], rows: Array) -> list[Array]:
    if not digits:
        return [rows]
    code = np.zeros(len(rows), int)
    for digit in digits:
        code = (int(digit.max()) + 1) * (
            np.unique(code, return_inverse=True)[1] if code.max() > 2**50 else code
        ) + digit
    order = np.argsort(code, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(code[order])) + 1)


def _work(slots: Array) -> Array:
    """For one row with these numbers of free and binary slots, along the last axis."""
    return (slots[..., 0] + 4.0) ** 2 * 2.0 ** slots[..., 1]


def _padded(counts: Array) -> Array:
    """Each row's numbers of slots, once the groups whose union adds least work are joined, for as long as that pays."""
    slots, group, sizes = np.unique(counts.T, axis=0, return_inverse=True, return_counts=True)
    group = group.ravel()
    while True:
        union, work = np.maximum(slots[:, None], slots), sizes * _work(slots)
        added = (sizes[:, None] + sizes) * _work(union) - work[:, None] - work
        added[np.eye(len(sizes), dtype=bool) | (np.outer(sizes, sizes) == 0)] = np.inf
        kept, joined = np.unravel_index(added.argmin(), added.shape)
        if added[kept, joined] > GROUP_OVERHEAD:
            return slots[group].T
        slots[kept], group[group == joined] = union[kept, joined], kept
        sizes[kept], sizes[joined] = sizes[kept] + sizes[joined], 0


class Slots:
    """`latents` are the slots that hold the unknown values of the variables `names`, in the variables' order.

    A slot that a row does not need is padding: a standard normal or a fair coin that nothing reads. `log_padding` is
    the constant of its density.
    """

    def __init__(self, variables: Sequence[Latent], size: int) -> None:
        self.names, self._variables = [v.name for v in variables], {v.name: v for v in variables}
        self.latents: list[Latent] = []
        self.log_padding: Numeric = 0.0
        self._held: list[Array] = []  # for each slot, the position in `names` of each row's variable, or -1
        self._known: dict[str, Array] = {}  # with zero where it is not
        self._holders: dict[str, list[tuple[Latent, Array]]] = {name: [] for name in self.names}
        if not variables:
            return
        states, rows = np.array([_states(v) for v in variables]), np.arange(size)
        tables = {part: np.array([_part(v, part, size) for v in variables]) for part in _DEFAULTS}
        self._known = dict(zip(self.names, np.where(states == KNOWN, tables["known"], 0.0)))
        for kind in (BOUNDED, FREE, BINARY):
            counts, order = (states == kind).sum(0), np.argsort(states != kind, axis=0, kind="stable")
            for number in range(counts.max()):
                held = np.where(number < counts, order[number], -1)
                lower, upper = (tables[end][held, rows] if kind == BOUNDED else None for end in ("lower", "upper"))
                guess, name = np.where(held < 0, 0.0, tables["guess"][held, rows]), f"\0slot {len(self.latents)}"
                self._add(Latent(name, guess, lower=lower, upper=upper, classes=2 * (kind == BINARY)), held)

    def _add(self, slot: Latent, held: Array) -> None:
        self.latents.append(slot)
        self._held.append(held)
        for position in np.unique(held[held >= 0]):
            self._holders[self.names[position]].append((slot, 1.0 * (held == position)))
        if (held < 0).any():
            self.log_padding = self.log_padding - (held < 0) * (np.log(2) if slot.classes else 0.5 * LOG_TWO_PI)

    def places(self, slot: int, first: int) -> Array | int:
        """The position of the slot's variable counted from `first`, or the slot's own number where it is padding."""
        places = np.where(self._held[slot] < 0, slot, first + self._held[slot])
        return int(places[0]) if is_constant(places) else places

    def rewritten(self, equation: BoundEquation) -> BoundEquation:
        """With the known values of the variables in its design, and a term for each slot in place of theirs."""
        moved = {term.plain[0]: term for term in equation.terms if term.is_single and term.plain[0] in self._known}
        if not moved:
            return equation
        size, design = len(equation.observed), dict(zip(equation.coefficients.tolist(), equation.design))
        columns, weights = np.zeros(len(self.names) + 1, int), np.zeros((len(self.names) + 1, size))
        for name, term in moved.items():
            at = self.names.index(name)
            columns[at], weights[at] = term.column, 1.0 if term.weight is None else term.weight
            design[columns[at]] = design.get(columns[at], 0.0) + weights[at] * self._known[name]
        terms = [term for term in equation.terms if term not in moved.values()]
        for slot, held in zip(self.latents, self._held):
            if (weight := weights[held, np.arange(size)]).any():
                column = int(columns[held[0]]) if is_constant(columns[held]) else columns[held]
                terms.append(BoundTerm(column, True, None if (weight == 1).all() else weight, (slot.name,), ()))
        return replace(
            equation, design=np.array([*design.values()]), coefficients=np.array([*design]), terms=tuple(terms)
        )

    def value(self, name: str, values: Mapping[str, Numeric]) -> Numeric:
        """A variable in every row, given the slots' values."""
        return total([self._known[name], *(is_held * values[slot.name] for slot, is_held in self._holders[name])])

    def moments(self, name: str, of_slot: Callable[[str, Array], list[Numeric]]) -> list[Numeric]:
        """A variable's first four moments about its guess, which is also the guess of any slot that holds it."""
        variable = self._variables[name]
        offset = np.where(_states(variable) == KNOWN, self._known[name] - variable.guess, 0.0)
        moments: list[Numeric] = [offset**power for power in range(1, 5)]
        for slot, is_held in self._holders[name]:
            moments = [known + is_held * own for known, own in zip(moments, of_slot(slot.name, slot.guess))]
        return moments


_DEFAULTS = {"guess": 0.0, "known": np.nan, "lower": -np.inf, "upper": np.inf}


def _part(latent: Latent, part: str, size: int) -> Array:
    values = getattr(latent, part)
    return np.full(size, _DEFAULTS[part]) if values is None else values
