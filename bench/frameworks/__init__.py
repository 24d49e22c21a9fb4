"""Compares Strata with PyTorch's and CuPy's own allocators."""
