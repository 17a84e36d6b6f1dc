"""A whole model as a benchmark, under each of three engines."""
