"""Laws for the residual of a Gaussian equation that are wider than one normal law, and keep its mean and sd."""
