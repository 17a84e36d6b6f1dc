"""Kernels and programs as users give them: a folder with a manifest, or a bare file."""
