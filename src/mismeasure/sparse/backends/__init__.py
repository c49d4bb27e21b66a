"""Implementations of `interface`: our own supernodal one, and CHOLMOD as its peer."""
