"""The `Convert*Operator` functions, a file for each family. After adding one, run tools/list_operators.py."""
