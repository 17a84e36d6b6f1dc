"""Reads a kernel's machine code. Callers use `reading`, which returns the classes in `models`."""
