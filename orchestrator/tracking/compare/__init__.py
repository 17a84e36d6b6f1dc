"""`orch compare`: each case's change between two runs, with a verdict."""
