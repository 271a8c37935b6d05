"""Serialises a graph of layers as the .xml and .bin files."""
