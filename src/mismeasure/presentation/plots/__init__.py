"""Pictures of results. Each function takes tables, draws on a matplotlib figure and returns it."""
