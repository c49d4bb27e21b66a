"""Survey designs: weights, strata and clusters."""
