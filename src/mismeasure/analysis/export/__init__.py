"""A fit as draws, plots, a report or a file."""
