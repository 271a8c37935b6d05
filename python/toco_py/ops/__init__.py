"""Core ops, one file a family, and the builder that adds them to a graph."""
