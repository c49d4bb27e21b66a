"""What a fit offers when markers change over time or causes compete."""
