"""The integral over each independent unit's own latent values: a row's, or a cluster's."""
