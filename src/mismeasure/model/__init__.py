"""What a model is made of: priors, likelihoods, components, and the description that the engine fits."""
