"""Tensors as bytes in memory, and as the arguments of a call. Only `dtypes` needs no torch."""
