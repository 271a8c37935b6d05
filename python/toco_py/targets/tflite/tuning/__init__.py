"""Rewrites that only make a model faster on some runtime."""
