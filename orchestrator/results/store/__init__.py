"""Run folders: write, find and read."""
