"""Saved results: atomic writes, their encoding, and the NetCDF container."""
