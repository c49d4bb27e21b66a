"""Linear predictors: their coefficients, default priors and random effects."""
