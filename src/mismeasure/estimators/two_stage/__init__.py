"""What the methods share that estimate the measurements' parameters before the outcome's."""
