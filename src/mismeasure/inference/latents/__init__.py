"""The posterior of the latent values, given points of the parameters: moments, draws and left-out densities."""
