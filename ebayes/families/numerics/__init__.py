"""Numerical parts of the families."""
