"""Outcome families, one to a file."""
