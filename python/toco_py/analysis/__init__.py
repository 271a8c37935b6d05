"""Facts about a graph that passes, targets and reports ask for. Each is worked out in one place."""
