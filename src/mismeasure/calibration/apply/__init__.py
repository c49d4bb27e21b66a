"""A fitted calibration, applied to new readings."""
