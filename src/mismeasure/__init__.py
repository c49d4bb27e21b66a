"""Regression when covariates are measured with error, missing, or below a detection limit."""
