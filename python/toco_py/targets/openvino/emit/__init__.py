"""Selects the layers that compute each op."""
