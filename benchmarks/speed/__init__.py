"""Time mismeasure against R-INLA, CHOLMOD and NumPyro, and print Markdown tables.

Run `python benchmarks/speed [SECTION ...]` on a quiet machine, with the `benchmark` extra installed. The exit status
is 1 if a row could not be measured; a missed target is only marked.
"""
