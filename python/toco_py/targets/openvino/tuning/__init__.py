"""Rewrites that make a correct model faster or smaller."""
