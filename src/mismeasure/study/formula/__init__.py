"""Formulas, and the model matrices that they make."""
