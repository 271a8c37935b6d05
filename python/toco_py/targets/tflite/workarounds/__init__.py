"""Ways around what LiteRT's kernels lack or compute wrongly. A profile lists those that its runtime needs."""
