"""The classical corrections, on the engine's own families and unit integrals."""
