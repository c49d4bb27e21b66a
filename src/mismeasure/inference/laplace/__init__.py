"""Deterministic integration over the parameters: the mode, expansions about it, grids and designs."""
