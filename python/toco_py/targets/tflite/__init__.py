"""TFLite files. `target.py` has the order of the steps, and `profiles/` says which of them a device needs."""
