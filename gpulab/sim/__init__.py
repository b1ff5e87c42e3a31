"""Runs a PTX tree on the CPU, with NumPy alone."""
