"""Integration over the parameters by sampling, for a posterior that no expansion describes."""
