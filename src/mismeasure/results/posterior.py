"""The posterior of a described model, as tables and draws."""
