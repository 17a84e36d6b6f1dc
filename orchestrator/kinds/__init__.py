"""The kinds of benchmark, a folder for each, and the seam that they all stand behind.

A folder's `kind.py` has its `KIND`. If it also has a `manifest.py`, then a user's folder is of that
kind when it holds a YAML file that is named after it.
"""
