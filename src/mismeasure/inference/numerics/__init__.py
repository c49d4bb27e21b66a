"""Quadrature rules, batched small matrices, sums by segment, threads and Pareto smoothing."""
