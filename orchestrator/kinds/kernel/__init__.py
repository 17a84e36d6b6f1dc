"""A kernel: one function, which the harness calls, checks and times."""
