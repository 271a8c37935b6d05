"""Rewrites that make a model better on every target."""

from toco_py.passes.driver import Rules

rewrites = Rules()
