"""What TensorFlow Lite Micro lacks, or computes wrongly, in forms that it has."""
