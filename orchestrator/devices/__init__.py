"""Reaching devices, learning what they are, and running jobs on them under their lock."""
