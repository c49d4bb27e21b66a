"""Measurements, one kind to a file: how a true variable is read."""
