"""Maximum likelihood, with Wald and profile intervals."""
