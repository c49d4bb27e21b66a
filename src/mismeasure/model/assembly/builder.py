"""Turns the parts of a latent Gaussian model into the engine's description."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from mismeasure.exceptions import ModelError
from mismeasure.model.assembly.outcome import Outcome
from mismeasure.model.assembly.predictor import OutcomePredictor
from mismeasure.model.components import Component, FixedEffects, Intercept
from mismeasure.model.components.effect import Effect, Keys
from mismeasure.model.copy import Copy
from mismeasure.model.description import Model, Scalar
from mismeasure.model.parameters import Parameter
from mismeasure.model.projector import LinearProjector

Part: TypeAlias = Component | Intercept | FixedEffects


@dataclass(frozen=True, eq=False)
class Compiled:
    """A description, with its latent components by name, and the names of its fixed effects and outcomes."""

    model: Model
    fixed_effects: tuple[str, ...]
    effects: Mapping[str, Effect]
    outcomes: tuple[str, ...]


class Assembly:
    """A parameter keeps its own name, unless two outcomes each have one of that name: it is then "outcome~name"."""

    def __init__(self, outcomes: list[Outcome], listed: list[list[Part]], projector: LinearProjector | None) -> None:
        self.outcomes, self.projector = outcomes, projector
        self.listers: dict[Part, list[Outcome]] = {}
        for outcome, parts in zip(outcomes, listed):
            for part in parts:
                self.listers.setdefault(part, []).append(outcome)
        self.copies = [(outcome, copy) for outcome in outcomes for copy in outcome.copies]
        latent = [part for part in self.listers if isinstance(part, Component)] + [c.component for _, c in self.copies]
        self.effects = {component: self._settle(component) for component in dict.fromkeys(latent)}
        self.fixed = [part for part in self.listers if not isinstance(part, Component)]
        self.counts = Counter(
            [name for part in self.fixed for name in part.names]
            + [parameter.name for outcome in outcomes for parameter in outcome.hyperparameters()]
            + [
                c.name or self.effects[c.component].name
                for _, c in self.copies
                if not (isinstance(c.beta, int | float) or c.same_as)
            ]
        )

    def compile(self) -> Compiled:
        predictors = self._predictors()
        fixed = self._coefficients(predictors)
        blocks = [effect.block for effect in self.effects.values() if not effect.vanishes]
        parameters = fixed + [p for one in predictors for p in one.slopes + one.hyperparameters()]
        parameters += [parameter for block in blocks for parameter in block.parameters]
        _require_distinct((effect.name for effect in self.effects.values()), "components")
        _require_distinct((parameter.name for parameter in parameters), "parameters")
        tables = [one.table() for one in predictors] + [table for block in blocks for table in block.tables]
        model = Model(tuple(parameters), tuple(tables), tuple(field for block in blocks for field in block.fields))
        effects = {effect.name: effect for effect in self.effects.values()}
        return Compiled(model, tuple(p.name for p in fixed), effects, tuple(one.name for one in self.outcomes))

    def _coefficients(self, predictors: list[OutcomePredictor]) -> list[Parameter]:
        """A default prior follows the first outcome that the coefficient enters."""
        parameters = []
        unsupported: dict[OutcomePredictor, list[str]] = {predictor: [] for predictor in predictors}
        for part in self.fixed:
            for name, own in zip(self._names(part), part.names):
                users = [predictor for predictor in predictors if name in predictor.columns]
                if not users:
                    raise ModelError(f"The column of {name!r} is zero in every row. Leave it out.")
                parameters.append(users[0].coefficient(part, name, own))
                if len(users) == 1 and part.stated_prior(own) is None:
                    unsupported[users[0]].append(name)
        for predictor, names in unsupported.items():
            predictor.require_independent(list(dict.fromkeys(names)))
        return parameters

    def _predictors(self) -> list[OutcomePredictor]:
        predictors = {outcome: OutcomePredictor(outcome, partial(self._label, outcome)) for outcome in self.outcomes}
        for part, outcome, matrix in self._unscaled():
            if isinstance(part, Component):
                predictors[outcome].add_effect(self.effects[part], matrix)
            else:
                design = matrix.toarray() if sparse.issparse(matrix) else matrix
                predictors[outcome].add_columns(part, self._names(part), design)
        coefficients: dict[Copy, Scalar] = {}
        for outcome, copy in sorted(self.copies, key=lambda pair: pair[1].same_as is not None):
            if copy.same_as and copy.leader not in coefficients:
                raise ModelError("The Copy in `same_as` is not in the model. Give it to a CopyTargetLikelihood too.")
            shared = coefficients[copy.leader] if copy.same_as else None
            coefficients[copy] = predictors[outcome].add_copy(copy, self.effects[copy.component], shared)
        return list(predictors.values())

    def _unscaled(self) -> Iterable[tuple[Part, Outcome, Any]]:
        """The matrix that takes each listed component's values to each outcome's rows."""
        if self.projector is None:
            spans = [(part, self._receivers(part)) for part in self.listers if self._receivers(part)]
            matrices = [self._own_matrix(part, _rows(outcomes)) for part, outcomes in spans]
        else:
            spans = [(part, self.outcomes) for part in self.listers]
            sizes = [self.effects[p].size if isinstance(p, Component) else len(p.names) for p in self.listers]
            matrices = self.projector.split(_rows(self.outcomes), sizes)
        for (part, outcomes), matrix in zip(spans, matrices):
            for outcome, end in zip(outcomes, np.cumsum([outcome.rows for outcome in outcomes])):
                yield part, outcome, matrix[end - outcome.rows : end]

    def _own_matrix(self, part: Part, rows: int) -> Any:
        return self.effects[part].selection(_own_keys(part), rows) if isinstance(part, Component) else part.design(rows)

    def _receivers(self, part: Part) -> list[Outcome]:
        """The outcomes that list a component and do not copy it."""
        return [one for one in self.listers.get(part, []) if all(copy.component is not part for copy in one.copies)]

    def _settle(self, component: Component) -> Effect:
        uses = [(outcome, copy) for outcome, copy in self.copies if copy.component is component]
        homes = self._receivers(component) or [uses[0][0]]
        scale = max(outcome.centre_and_scale[1] for outcome in homes)
        if not self._receivers(component):
            scale /= uses[0][1].typical_factor
        return Effect.settle(component, [_own_keys(component), *(copy.keys for _, copy in uses)], _rows(homes), scale)

    def _label(self, outcome: Outcome, name: str) -> str:
        return f"{outcome.name}~{name}" if self.counts[name] > 1 and len(self.outcomes) > 1 else name

    def _names(self, part: Intercept | FixedEffects) -> list[str]:
        return [self._label(self.listers[part][0], name) for name in part.names]


def _own_keys(component: Component) -> Keys:
    return Keys(component.key, component.copy_keys)


def _rows(outcomes: Sequence[Outcome]) -> int:
    return sum(outcome.rows for outcome in outcomes)


def _require_distinct(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ModelError(f"{count} {what} are named {name!r}. Tell them apart with `name=`.")
