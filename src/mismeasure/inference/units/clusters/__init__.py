"""Clusters: the search for their modes, and their values that have classes or bounds."""
