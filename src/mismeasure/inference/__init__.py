"""From a described model to its posterior: unit integrals, the sparse field, and the integration over parameters."""
