"""A variational approximation by independent components, for posteriors that are wide and skewed."""
