"""`orch model`: a network's counts and predictions, beside its measured times."""
