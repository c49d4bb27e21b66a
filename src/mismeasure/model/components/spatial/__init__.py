"""The Matérn field: its locations, its precision by the SPDE or exactly, and kriging to new points."""
