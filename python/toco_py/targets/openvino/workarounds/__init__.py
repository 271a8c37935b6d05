"""Ways around what the runtime lacks or computes wrongly."""
