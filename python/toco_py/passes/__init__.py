"""Sweeps over the model: simplification, legalisation and layout."""
