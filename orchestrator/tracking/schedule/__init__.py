"""`orch schedule`: the files that make a scheduler start a night."""
