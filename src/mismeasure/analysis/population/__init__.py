"""Quantities of the population that a study was drawn from, in terms of true values."""
