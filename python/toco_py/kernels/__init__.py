"""Where, GatherNd and Transpose in C++, for NumPy arrays of any rank, layout and fixed-width type."""

from toco_py.kernels._native import gather_nd, transpose, where

__all__ = ["gather_nd", "transpose", "where"]
