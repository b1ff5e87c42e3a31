"""Modules, kernels and launches, one file a noun."""
