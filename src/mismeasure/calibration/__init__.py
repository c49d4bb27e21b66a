"""Calibration of methods and readers against a reference, from substudies that link them."""
