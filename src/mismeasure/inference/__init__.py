"""From a described model to its posterior: unit integrals, the sparse field, and the integration over parameters.

Other packages import from here, and from nothing beneath.
"""

from mismeasure.inference.approximation import PROBIT_WEIGHTS, PROBITS, REPORTED, TAIL, Approximation
from mismeasure.inference.coordinates import Coordinates
from mismeasure.inference.integration import Record, integrate
from mismeasure.inference.laplace.mode import Mode, find_mode
from mismeasure.inference.laplace.start import starting_point
from mismeasure.inference.latents import draw_field, draw_latents, is_curved, latent_moments, node_quantiles
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.numerics import quadrature
from mismeasure.inference.numerics.psis import smooth
from mismeasure.inference.numerics.quadrature import sobol
from mismeasure.inference.numerics.threads import single_blas_thread
from mismeasure.inference.sampling.driver import log_evidence
from mismeasure.inference.units import evaluate
from mismeasure.inference.units.bound_model import BoundEquation, BoundTable, bind
from mismeasure.inference.units.partition import PIECE_ROWS, lay_out, source_size
from mismeasure.inference.units.plan import Nest, Plan, make_plan
from mismeasure.inference.units.request import Request, Resolution
from mismeasure.inference.units.row_pattern import RowPattern, patterns

__all__ = [
    "PIECE_ROWS",
    "PROBITS",
    "PROBIT_WEIGHTS",
    "REPORTED",
    "TAIL",
    "Approximation",
    "BoundEquation",
    "BoundTable",
    "Coordinates",
    "LogPosterior",
    "Mode",
    "Nest",
    "Plan",
    "Record",
    "Request",
    "Resolution",
    "RowPattern",
    "bind",
    "draw_field",
    "draw_latents",
    "evaluate",
    "find_mode",
    "integrate",
    "is_curved",
    "latent_moments",
    "lay_out",
    "log_evidence",
    "make_plan",
    "node_quantiles",
    "patterns",
    "quadrature",
    "single_blas_thread",
    "smooth",
    "sobol",
    "source_size",
    "starting_point",
]
