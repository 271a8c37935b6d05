"""The flat model: arrays, operators, graphs, dimensions and constants."""
