"""Components that are Gaussian Markov random fields over levels, times or a graph."""
