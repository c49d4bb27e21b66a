"""What must hold of the readings before a fit, and tables that judge it afterwards."""
