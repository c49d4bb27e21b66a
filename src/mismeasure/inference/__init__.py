"""From a described model to its posterior: unit integrals, the sparse field, and the integration over parameters.

Other packages import from here, and from nothing beneath.
"""

from mismeasure.inference.approximation import (
    PROBIT_WEIGHTS,
    PROBITS,
    REPORTED,
    TAIL,
    Approximation,
    scatter_root,
    unskewed,
)
from mismeasure.inference.coordinates import Coordinates
from mismeasure.inference.integration import integrate
from mismeasure.inference.laplace.mode import Mode, find_mode
from mismeasure.inference.laplace.start import starting_point
from mismeasure.inference.latents.draws import draw_latents, field_outline, fill_marginal_draws, repeated_draws
from mismeasure.inference.latents.moments import (
    class_moments,
    have_density,
    is_curved,
    latent_moments,
    mixing_classes,
    node_quantiles,
)
from mismeasure.inference.latents.pointwise import LeftOutRows, unit_log_likelihoods
from mismeasure.inference.latents.rowwise import (
    bind_equation,
    bind_unlinked,
    draw_cost,
    draw_rows,
    groups_of,
    predictor,
)
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.numerics.batching import batches
from mismeasure.inference.numerics.psis import smooth
from mismeasure.inference.numerics.quadrature import sobol
from mismeasure.inference.numerics.threads import single_blas_thread
from mismeasure.inference.objective import Objective
from mismeasure.inference.record import Record
from mismeasure.inference.sampling.driver import log_evidence
from mismeasure.inference.units.bound_model import BoundEquation
from mismeasure.inference.units.plan import make_plan
from mismeasure.inference.units.request import Resolution

__all__ = [
    "PROBITS",
    "PROBIT_WEIGHTS",
    "REPORTED",
    "TAIL",
    "Approximation",
    "BoundEquation",
    "Coordinates",
    "LeftOutRows",
    "LogPosterior",
    "Mode",
    "Objective",
    "Record",
    "Resolution",
    "batches",
    "bind_equation",
    "bind_unlinked",
    "class_moments",
    "draw_cost",
    "draw_latents",
    "draw_rows",
    "field_outline",
    "fill_marginal_draws",
    "find_mode",
    "groups_of",
    "have_density",
    "integrate",
    "is_curved",
    "latent_moments",
    "log_evidence",
    "make_plan",
    "mixing_classes",
    "node_quantiles",
    "predictor",
    "repeated_draws",
    "scatter_root",
    "single_blas_thread",
    "smooth",
    "sobol",
    "starting_point",
    "unit_log_likelihoods",
    "unskewed",
]
