"""From a formula, data and an account of the errors to the model that the engine fits."""
