"""Run a script and move bytes, over SSH or on this machine."""
