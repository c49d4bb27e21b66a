"""What a fit gives back: marginals, draws and storage."""
