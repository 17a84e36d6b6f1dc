"""The commands that follow cases over time."""
