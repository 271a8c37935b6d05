"""What float16 can hold."""

MAX_HALF = 65504.0
MIN_HALF = 2.0**-14  # the least normal number; phones take anything smaller for zero
MAX_EXACT_INTEGER = 2048
