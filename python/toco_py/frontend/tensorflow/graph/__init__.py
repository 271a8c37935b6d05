"""A TensorFlow graph as it was saved: its nodes, functions and signatures."""
