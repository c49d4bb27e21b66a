"""The classical methods, one to a file."""
