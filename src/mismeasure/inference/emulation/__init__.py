"""Sampling a cheap copy of a posterior whose every evaluation is costly."""
