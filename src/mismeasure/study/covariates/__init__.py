"""True covariates: the law by which each varies, and the measurements by which it is read."""
