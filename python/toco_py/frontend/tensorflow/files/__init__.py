"""The formats in which TensorFlow stores graphs and weights."""
