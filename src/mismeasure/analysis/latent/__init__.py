"""What `Fit` and `InlaResult` share: the posterior of any described model with outcomes and latent values."""
