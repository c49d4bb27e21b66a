"""A calibration in the engine's terms."""
