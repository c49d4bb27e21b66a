"""Standard errors: the sandwich, the bootstrap and Rubin's rules."""
