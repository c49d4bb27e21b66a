"""What depends on the pattern alone: the ordering, the elimination tree and the layout of the factor."""
