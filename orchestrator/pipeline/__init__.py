"""The use cases: what happens in which order, and on which thread."""
