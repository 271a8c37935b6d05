"""Operators that reshape, select and move elements, in dense, sparse and ragged tensors."""
