"""Constants, calls, control flow and state."""
