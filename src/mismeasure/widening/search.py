"""The one mechanism: screen at the mode, try what is flagged, keep the best that the likelihood confirms, and repeat.

The true variables come first, each on its own equations. Then come the correlations of their errors, and last the
outcome, whose screens would otherwise see the faults of the others.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
from scipy.special import chdtri

from mismeasure.arrays import Array
from mismeasure.estimators.two_stage.selection import chosen_on_outcome
from mismeasure.exceptions import MismeasureError
from mismeasure.model.independence import independent_units
from mismeasure.study.covariates.laws.regression import RegressionLaw
from mismeasure.study.study import Study
from mismeasure.widening.outcome import OutcomeScores
from mismeasure.widening.projection import displacement
from mismeasure.widening.screens import dispersion, errors, form, law, terms
from mismeasure.widening.snapshot import Snapshot
from mismeasure.widening.statistics import LEAST_ROWS
from mismeasure.widening.step import TOLERATED_BIAS, Widening
from mismeasure.widening.subject import Subject

Screen = Callable[[Subject], Iterable[Widening]]
OutcomeScreen = Callable[[OutcomeScores], Iterable[Widening]]
# In each stage the widenings are rivals, of which the likelihood picks one at a time.
STAGES: tuple[tuple[Screen, ...], ...] = (
    (terms.missing_terms, terms.missing_effects, errors.differential, errors.biased),
    (law.log_scale,),
    (law.log_classes,),
    (law.shape, law.censored_shape, law.positivity, law.spread, errors.wild, errors.uneven, errors.unlike_columns),
    (law.floor,),
)
STAGES_OF_LEVELS: tuple[tuple[Screen, ...], ...] = ((terms.missing_terms,), (errors.differential,))
TEXTBOOK_STAGES: tuple[tuple[Screen, ...], ...] = ((terms.missing_terms,),)  # for the two-stage methods
OUTCOME_RIVALS = (dispersion.dispersion, form.bends, form.frailty)
LEAST_EVENTS = 40  # below which the scores of an outcome, and the posterior that is projected, are far from normal
PARAMETER_COST = 2.0  # in twice the log likelihood, when rivals are compared (Akaike's criterion)


@np.errstate(all="ignore")
def widen(study: Study, tolerated: float = TOLERATED_BIAS) -> tuple[Study, Snapshot]:
    """The study that the data support, with its findings; and its widest model, whose mode may have been found.

    An outcome's form is kept unless it moves a slope by the `tolerated` number of posterior sds.
    """
    search, names = _Widener(study), _screened(study)
    if study.specification.formula.terms.groups:  # these are costly to fit, and their true values usually cluster too
        search.terms(names)
    first = search.joint
    # The variable that most needs them has first call on the classes.
    for subject in sorted((Subject.of(first, name) for name in names), key=lambda subject: -subject.shape_leverage):
        search.variable(subject, STAGES, len(names))
    search.levels(STAGES_OF_LEVELS)
    search.whole(lambda snapshot: errors.correlated(snapshot.study))
    written = search.study
    is_single = study.response.latent is None and not study.is_joint  # the screens know one exact outcome
    if study.given and is_single and study.informative_rows() >= LEAST_EVENTS:
        scores = cache(OutcomeScores)
        search.whole(partial(_of_outcome, OUTCOME_RIVALS, scores))
        parametric = search.study
        search.whole(partial(_of_outcome, [form.hazard_shape], scores))
        if search.study is not parametric:
            search.whole(partial(_of_outcome, [form.bends], scores))
    if not any(step.only_imputes for step in search.taken.values()):
        return search.widened, search.joint
    kept = [step for step in search.taken.values() if not step.only_imputes]
    for step in (step for step in kept if step.family):
        written = step.applied(written)
    written = replace(written, widenings=tuple(step.finding for step in kept))
    own = Snapshot.whole(written, {})
    if displacement(own, search.joint) < tolerated:
        return written, own
    return replace(written, imputer=search.widened), search.joint


def _of_outcome(
    screens: Iterable[OutcomeScreen], scores: Callable[[Snapshot], OutcomeScores], snapshot: Snapshot
) -> list[Widening]:
    return [step for screen in screens for step in screen(scores(snapshot))]


@np.errstate(all="ignore")
def widen_terms(study: Study) -> Study:
    """Only the terms of the exposure models, and without a fit of the outcome."""
    if not terms.adjusts_beyond_terms(study):
        return study
    search = _Widener(study)
    search.terms(_screened(study))
    search.levels(TEXTBOOK_STAGES)
    return search.widened


def _rough(study: Study) -> dict[str, Array]:
    return {name: variable.guesses[name] for name, variable in study.variables.items()}


def _screened(study: Study) -> list[str]:
    """The variables that have a continuous regression for their law, and enough measurements to judge it by."""
    return [
        name
        for name, variable in study.variables.items()
        if name in study.given and type(variable.error.law) is RegressionLaw and not variable.levels
        if np.count_nonzero(variable.observed.is_informed) >= LEAST_ROWS
    ]


@dataclass(eq=False)
class _Widener:
    """`taken` holds the steps that led to `study`, and `starts` the latest estimate of each parameter."""

    study: Study
    taken: dict[tuple, Widening] = field(default_factory=dict)
    starts: dict[str, float] = field(default_factory=dict)
    _joint: Snapshot | None = None

    @property
    def widened(self) -> Study:
        return replace(self.study, widenings=tuple(step.finding for step in self.taken.values()))

    @property
    def joint(self) -> Snapshot:
        if self._joint is None or self._joint.study is not self.study:
            self._joint = Snapshot.whole(self.study, self.starts)
        return self._joint

    def variable(self, subject: Subject, stages: Sequence[Sequence[Screen]], variables: int) -> None:
        """So many `variables` share the chance of a false alarm.

        If the outcome had a say in who was measured, the measurements alone are no fair sample, and trials need it too.
        """
        name, first = subject.name, subject.snapshot
        is_chosen = cache(partial(chosen_on_outcome, first.study, subject.variable.units.codes, [name]))

        def snapshot_of(study: Study) -> Snapshot:
            if is_chosen():
                return Snapshot.whole(study, {}, is_trial=True)
            return Snapshot.of_variable(study, name, first.held or first.drawn_for(study), {})

        own, tried = None, set[str]()
        for screens in stages:
            while steps := _flagged([step for screen in screens for step in screen(subject)], variables, tried):
                own = own or snapshot_of(self.study)
                if (found := self._best(own, steps, snapshot_of, tried)) is None:
                    break
                own, subject = found, replace(subject, snapshot=found)

    def terms(self, names: Iterable[str]) -> None:
        """Screen only the terms of the exposure models, which needs no fit of the outcome."""
        held = _rough(self.study)
        for name in names:
            self.variable(Subject(Snapshot.of_variable(self.study, name, held, {}), name), TEXTBOOK_STAGES, 1)

    def levels(self, stages: Sequence[Sequence[Screen]]) -> None:
        """Screen the binary variables and factors, which have no shape to get wrong."""
        for name in self.study.given:
            variable = self.study.variables[name]
            if (count := len(variable.levels or ())) and variable.observed.is_informed.sum() >= LEAST_ROWS:
                for level in range(count == 2, count):
                    snapshot = Snapshot(self.study, self.study.model, held=_rough(self.study))
                    self.variable(Subject(snapshot, name, level), stages, count - 1)

    def whole(self, screen: Callable[[Snapshot], Iterable[Widening]]) -> None:
        def snapshot_of(study: Study) -> Snapshot:
            return Snapshot.whole(study, self.starts, is_trial=True)

        tried = set[str]()
        while steps := _flagged(screen(self.joint), 1, tried):
            if self._best(self.joint, steps, snapshot_of, tried) is None:
                return

    def _best(
        self, current: Snapshot, steps: list[Widening], snapshot_of: Callable[[Study], Snapshot], tried: set[str]
    ) -> Snapshot | None:
        """Take a step that needs no trial; or else the best one, and then its sequels for as long as they pay."""
        for step in sorted((step for step in steps if step.least is None), key=lambda step: step.chance):
            tried.add(step.finding)
            if (study := _applied(step, self.study)) is not None:
                self.study, self.taken[*step.topic, step.finding] = study, step
                return snapshot_of(study)
        best, steps = None, [step for step in steps if step.least is not None]
        while steps:
            trials = [(self._trial(current, step, snapshot_of), step) for step in steps]
            tried |= {step.finding for trial, step in trials if trial is None}
            if not (confirmed := [(*trial, step) for trial, step in trials if trial]):
                break
            _, best, step = max(confirmed, key=lambda trial: trial[0])
            self.study, self.taken[step.topic] = best.study, step
            self.starts |= best.values
            current, steps = best, [step.then] if step.then else []
        return best

    def _trial(
        self, current: Snapshot, step: Widening, snapshot_of: Callable[[Study], Snapshot]
    ) -> tuple[float, Snapshot] | None:
        """The step's merit and its snapshot, if the likelihood confirms it."""
        if (study := _applied(step, current.study)) is None:
            return None
        trial = snapshot_of(study)
        try:
            gain = 2 * (trial.log_likelihood - current.log_likelihood) / _design_effect(current, trial)
        except MismeasureError:
            return None
        added = trial.target.coordinates.size - current.target.coordinates.size
        needed = step.needed
        if study.survey and step.chance:  # a screen takes no account of clusters, so the gain must pass its test too
            needed = max(needed, chdtri(max(added, 1), step.allowed))
        return (gain - PARAMETER_COST * added, trial) if gain > needed else None


def _design_effect(current: Snapshot, trial: Snapshot) -> float:
    """By which a survey's weights and clusters inflate the likelihood ratio: that of the units' own gains."""
    if (survey := trial.study.survey) is None:
        return 1.0
    model = trial.study.model
    units, clusters = independent_units(model, links_only=True), survey.clusters_of(model)
    weights, cluster = np.empty(units.count), np.empty(units.count, np.intp)
    for table in model.tables:
        weights[units.labels[table.name]], cluster[units.labels[table.name]] = (
            table.weights,
            clusters.labels[table.name],
        )
    gains = trial.log_likelihoods(units) - current.log_likelihoods(units)
    return survey.design_effect(gains / weights, weights, cluster)


def _flagged(steps: Iterable[Widening], rivals: int, tried: set[str]) -> list[Widening]:
    """Those beyond chance, unless even the screen finds them too slight to matter. Each change is kept once."""

    def could_matter(step: Widening) -> bool:
        return step.least is None or step.chance < 1e-300 or 3 * chdtri(1, step.chance) > step.needed

    kept = (s for s in steps if s.chance < s.allowed / rivals and s.finding not in tried and could_matter(s))
    easiest_last = sorted(kept, key=lambda s: 0 if s.least is None else -s.needed)
    unique = {(*s.topic, repr(s.options), s.family): s for s in easiest_last}
    return list(unique.values())


def _applied(step: Widening, study: Study) -> Study | None:
    """None if the wider model cannot be written, or would lean on a prior to tell its own parts apart."""
    try:
        wider = step.applied(study)
        wider.check_identified(wider.stated, with_agreement=False)
    except MismeasureError:
        return None
    return wider if step.only_imputes or set(study.specification.priors) <= set(wider.parameters) else None
