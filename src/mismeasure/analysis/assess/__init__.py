"""Checks on a fit, and leave-one-out scores."""
