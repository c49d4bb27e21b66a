"""The sparse Gaussian field of structured and crossed effects, integrated out by Laplace's method."""
