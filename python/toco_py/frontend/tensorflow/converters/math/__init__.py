"""Arithmetic, reductions, linear algebra and random numbers."""
