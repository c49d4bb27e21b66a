"""Sparse Cholesky factorisation: analyse a pattern once, then refactorise, solve, invert and sample in place."""

from mismeasure.sparse.backends.choice import analyse
from mismeasure.sparse.constrained import ConstrainedFactor
from mismeasure.sparse.interface import Analysis, Factor
from mismeasure.sparse.pattern import Pattern

__all__ = ["Analysis", "ConstrainedFactor", "Factor", "Pattern", "analyse"]
