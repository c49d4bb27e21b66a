"""Regression when covariates are measured with error, missing, or below a detection limit."""

from importlib import import_module
from typing import Any

# Names are imported on first use, so that `import mismeasure` and `mismeasure --help` cost next to nothing.
_EXPORTS = {
    "analysis.fitting": "fit",
    "analysis.loading": "load",
    "analysis.result": "Fit",
    "analysis.joint.result": "JointFit",
    "analysis.comparison": "Comparison compare vary",
    "analysis.estimated": "EstimatedFit",
    "analysis.simulation": "Simulation simulate",
    "estimators.methods.expected_equations": "EEE",
    "estimators.methods.imputation": "MI",
    "estimators.methods.likelihood": "ML Naive",
    "estimators.variance.pooling": "pool",
    "estimators.methods.regression_calibration": "RC",
    "estimators.methods.simex": "SIMEX",
    "calibration.fitting": "calibrate",
    "calibration.spec.options": "Method",
    "calibration.result": "Calibration",
    "study.spec.error_models": "Berkson Calibrated Censored Classical Misclassified Missing Mixture Trajectory",
    "study.families.base": "Family",
    "study.families.categorical.beta_binomial": "BetaBinomial BetaBinomialLikelihood",
    "study.families.categorical.binomial": "Binomial",
    "study.families.categorical.links": "CloglogLikelihood ProbitLikelihood",
    "study.families.categorical.ordinal": "Ordinal OrdinalLikelihood",
    "study.families.continuous.gamma": "Gamma GammaLikelihood",
    "study.families.continuous.student": "Student StudentLikelihood",
    "study.families.counts.negative_binomial": "NegativeBinomial NegativeBinomialLikelihood",
    "study.families.counts.poisson": "Poisson",
    "study.families.counts.zero_inflated": "ZeroInflatedNegativeBinomial ZeroInflatedNegativeBinomialLikelihood "
    "ZeroInflatedPoisson ZeroInflatedPoissonLikelihood",
    "study.families.cox": "Cox",
    "study.families.gaussian": "Gaussian",
    "study.families.weibull": "Weibull",
    "study.survey.design": "Survey",
    "study.example": "example_data write_example",
    "study.data.files": "read_data read_graph",
    "study.spec.model_file": "read_model",
    "exceptions": "ConvergenceError DataError MismeasureError ModelError NotPositiveDefiniteError",
    "model.components": "AR1 BYM2 Besag Block Component FixedEffects Generic IID Intercept MEB MEC Matern Mesh RW1 RW2 "
    "Structure StructuredComponent",
    "model.copy": "Copy CopyTargetLikelihood",
    "model.latent_gaussian": "LatentGaussianModel",
    "model.projector": "LinearProjector",
    "analysis.inla": "InlaResult inla",
    "model.likelihoods": "BinomialLikelihood GaussianLikelihood Likelihood PoissonLikelihood WeibullLikelihood",
    "model.parameters": "Parameter",
    "model.priors": "BetaPrior GammaPrecision GaussianPrior LogNormalPrior PCPrecision PCRange Prior",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
