"""The reference cases, as simulated and as stated for R-INLA and NumPyro."""
