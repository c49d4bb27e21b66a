"""What a person sees of a fit."""
