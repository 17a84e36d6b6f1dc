"""Finds the compilers, and runs them from source to executable, with a cache."""
