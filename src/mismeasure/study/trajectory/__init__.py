"""True covariates that change over time, and the hazards that follow them."""
