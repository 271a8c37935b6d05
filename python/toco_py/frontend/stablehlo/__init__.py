"""Reads the StableHLO programs that JAX exports, and states them in core ops."""
