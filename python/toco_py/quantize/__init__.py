"""Quantisation: float16 and int8 weights, and integer models with ranges from training or from calibration."""
