"""Compiles a latent Gaussian model to the description that the engine fits."""
