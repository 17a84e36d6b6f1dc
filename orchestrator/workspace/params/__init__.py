"""A manifest's params: their values, arithmetic with them, and the space that they span."""
