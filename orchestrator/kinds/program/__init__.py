"""A whole program as a benchmark."""
