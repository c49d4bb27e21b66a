"""Checks that the data agree with the design, and that the design identifies the model."""
