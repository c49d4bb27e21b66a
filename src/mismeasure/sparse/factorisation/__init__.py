"""The numeric kernels: the factor, solves, the selected inverse and the corrections for constraints."""
