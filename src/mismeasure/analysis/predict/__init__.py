"""Contrasts, curves and predictions."""
