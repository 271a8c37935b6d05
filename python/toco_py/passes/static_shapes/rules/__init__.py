"""How each op is computed on padded arrays."""
