"""Families of binary outcomes, proportions and ordered levels."""
