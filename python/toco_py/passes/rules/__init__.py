"""Rewrites that make a model better on every target. `passes/simplify.py` lists them in order."""
