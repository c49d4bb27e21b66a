"""Families of measured outcomes that are not Gaussian."""
