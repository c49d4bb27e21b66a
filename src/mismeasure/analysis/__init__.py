"""The public call that fits a study, and its result."""
