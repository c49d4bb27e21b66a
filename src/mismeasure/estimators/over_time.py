"""The classical methods, where markers change over time or causes compete."""

from dataclasses import replace

import numpy as np

from mismeasure.arrays import Array
from mismeasure.estimators.method import Estimate, Method
from mismeasure.estimators.methods.imputation import MI
from mismeasure.estimators.methods.likelihood import ML, Naive
from mismeasure.estimators.methods.regression_calibration import RC
from mismeasure.estimators.optimise.maximum_likelihood import maximise
from mismeasure.exceptions import DataError, ModelError
from mismeasure.inference import LogPosterior, latent_moments
from mismeasure.model.description import Model
from mismeasure.model.roles import Role
from mismeasure.study.data.columns import Cells
from mismeasure.study.data.frames import Frame, Subset
from mismeasure.study.formula.expressions import Special
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.rows import KeptRows
from mismeasure.study.study import Study, assemble
from mismeasure.study.trajectory.law import VALUE
from mismeasure.study.trajectory.path import Path

START, STOP, EVENT = "<start>", "<stop>", "<event>"
CARRIED = "each marker's last reading, carried forward"


def estimate_joint(study: Study, method: Method, seed: int | None) -> Estimate:
    if isinstance(method, ML) or (not study.joint and isinstance(method, Naive | MI)):
        return method.estimate(study, seed)
    if not study.joint:
        method.refuse("its correction knows of one hazard only, and causes compete")
    if not isinstance(method, Naive | RC):
        method.refuse("a marker changes over time", "'bayes', 'ml', 'rc' or 'naive'")
    if method != type(method)():
        method.refuse("with a Trajectory it takes no options", repr(method.name))
    if isinstance(method, RC):
        return _two_stage(study)
    spells, people = carried_forward(study)
    note = f"Taken as exact: {CARRIED}. A person is at risk from their first reading."
    return replace(method.estimate(spells, seed), rows=people, notes=(note,))


class _Spells(Subset):
    """A person's row once for each stretch between readings, with some columns of its own."""

    def __init__(self, people: Frame, person: Array, columns: dict[str, Array]) -> None:
        super().__init__(people, person)
        self.names, self._own = [*people.names, *columns], columns

    def header(self, name: str) -> str:
        return name if name in self._own else super().header(name)

    def _load(self, name: str) -> Cells:
        return self._own[name] if name in self._own else super()._load(name)


def carried_forward(study: Study) -> tuple[Study, int]:
    """The ordinary regression on covariates that step at each visit, and the number of people in it."""
    assert study.joint is not None
    for variable, feature in study.joint.hazards[0].features.items():
        if feature.kind != VALUE:
            raise ModelError(f"No reading stands in for {variable}, so there is nothing to carry forward.")
    response, paths = study.response, study.joint.paths
    person = np.concatenate([path.visits.person for path in paths.values()])
    times = np.concatenate([path.visits.time for path in paths.values()])
    order = np.lexsort((times, person))
    person, times = person[order], times[order]
    following = np.where(np.diff(person, append=-1) == 0, np.roll(times, -1), np.inf)
    start, stop = np.maximum(times, response.entry[person]), np.minimum(following, response.y[person])
    columns = {name: _latest(path, order, list(paths.values())) for name, path in paths.items()}
    columns |= {START: start, STOP: stop, EVENT: response.event[person] * (stop == response.y[person])}
    kept = (stop > start) & ~np.isnan(sum(columns.values()))
    if not kept.any():
        raise DataError("Nobody is followed after a reading of every marker.")
    frame = _Spells(study.rows.frame, person[kept], {name: values[kept] for name, values in columns.items()})
    old = study.specification
    outcome = old.formula.response._replace(expression=Special("Surv", (START, STOP, EVENT)))
    formula = old.formula._replace(response=outcome, terms=replace(old.formula.terms, competing=()))
    family = replace(old.family, **{"pieces": None}) if "pieces" in old.family.options else old.family
    specification = replace(old, formula=formula, family=family, trajectories={})
    builder = Builder(frame, old.priors, {("design", ""): study.learnt["design", ""]})  # so that contrasts carry over
    spells = assemble(builder, specification, KeptRows.all_of(frame), np.ones(frame.rows, bool))
    return spells, len(np.unique(person[kept]))


def _latest(path: Path, order: Array, paths: list[Path]) -> Array:
    """At each of all the markers' visits, taken in `order`, this one's latest reading. A limit stands for itself."""
    own = (one.visits.value if one is path else np.full(len(one.visits.value), np.nan) for one in paths)
    values, person = np.concatenate([*own])[order], np.concatenate([one.visits.person for one in paths])[order]
    last = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))
    values = np.where(person[last] == person, values[last], np.nan)
    return np.exp(values) if path.error.is_log else values


def _two_stage(study: Study) -> Estimate:
    """The mixed model of the readings alone gives each person's mean path, which the hazards then take as exact."""
    assert study.joint is not None
    model, table = study.model, study.table
    is_path = {p.name: p.role in (Role.EXPOSURE, Role.READING, Role.EFFECT) for p in model.parameters}
    laws = tuple(derived for derived in model.derived if all(is_path[name] for name in derived.inputs))
    hazards = tuple(e for e in table.equations if e.role in (Role.OUTCOME, Role.COMPETING))
    readings = replace(table, equations=tuple(e for e in table.equations if e not in hazards))
    first = maximise(Model(tuple(p for p in model.parameters if is_path[p.name]), (readings,), derived=laws))
    found = dict(zip(first.names, first.values))
    parameters = tuple(replace(p, prior=float(found[p.name])) if p.name in found else p for p in model.parameters)
    fixed = LogPosterior(Model(tuple(p for p in parameters if is_path[p.name]), (readings,), derived=laws))
    known = []
    for latent in table.latents:
        centre, moments = latent_moments(fixed, latent.name, np.empty((1, 0)), np.ones(1))
        known.append(replace(latent, known=centre + moments[0]))
    second = replace(model, parameters=parameters, tables=(replace(table, equations=hazards, latents=tuple(known)),))
    note = (
        "Two stages: each person's mean path from a mixed model of the readings alone, and then the hazard on those "
        "paths. The standard errors take the paths as known."
    )
    return replace(ML().estimate(replace(study, model=second, stated=frozenset())), notes=(note,), details={})
