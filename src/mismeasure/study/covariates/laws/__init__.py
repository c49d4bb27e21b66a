"""Laws, one to a file: how a true variable varies between units."""
