"""What every kernel is built from: how it is compiled, SIMD vectors, dense blocks and counting sort."""
