"""Choosing a model's inputs and outputs, and their types."""
