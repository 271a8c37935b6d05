"""From TensorFlow's files to the flat model."""
