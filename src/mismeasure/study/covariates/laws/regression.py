"""A true variable as a regression on the terms that it is `given`: linear, or logistic if it is binary."""

from dataclasses import dataclass

from scipy.special import logit

from mismeasure.model.likelihoods import BinomialLikelihood, GaussianLikelihood
from mismeasure.study.covariates.laws.base import Law
from mismeasure.study.covariates.variable import bring
from mismeasure.study.covariates.writer import SampleWriter
from mismeasure.study.data.frames import Frame
from mismeasure.study.formula.parser import Terms, names_in
from mismeasure.study.predictor.default_priors import Scale
from mismeasure.study.predictor.random_effects import random_terms
from mismeasure.study.predictor.regression import Naming, Regression, design_of, finite_matrix


@dataclass(frozen=True, eq=False)
class RegressionLaw(Law):
    """In a substudy it keeps those of its terms that can be estimated there."""

    given: str | None = None

    @property
    def terms(self) -> str | None:
        return self.given

    def write(self, writer: SampleWriter) -> None:
        builder, table, observed = writer.builder, writer.table, writer.sample.observed
        starting, naming, terms = writer.variable.starting, Naming(writer.sample.latent), _terms_of(writer)
        is_binary, centre = bool(writer.variable.levels), starting.centre
        scale = Scale(float(logit(centre))) if is_binary else Scale(centre, starting.scale)
        design = design_of(builder, table, naming.owner, terms.fixed)
        regression = Regression(builder, table, design, naming, finite_matrix(design, table))
        where, remedy = f"where {naming.owner!r} was measured", "Choose the terms of its exposure model with `given`."
        regression.declare(scale, observed.is_informed, where, remedy)
        spread = {}
        if not is_binary:
            remedy = "The true values would be a function of their `given` terms."
            spread["sigma"] = builder.spread(naming("sigma"), scale.unit, if_zero=remedy)
        predictor = regression.predictor().plus(random_terms(builder, table, terms.groups, naming, scale.unit))
        writer.add_latent(writer.read, observed.known if writer.read == naming.owner else observed.read_exactly)
        likelihood = BinomialLikelihood() if is_binary else GaussianLikelihood()
        writer.add(predictor.equation(naming("exposure"), likelihood, writer.read, **spread))


def _terms_of(writer: SampleWriter) -> Terms:
    if writer.is_main:
        bring(writer.table, writer.given.covariates, writer.variables)
        return writer.given
    frame = writer.table.frame
    return Terms(tuple(term for term in writer.given.fixed if all(_varies(frame, name) for name in names_in(term))))


def _varies(frame: Frame, name: str) -> bool:
    return name in frame and not frame.empty(name).any() and len(frame.categories(name).levels) > 1
