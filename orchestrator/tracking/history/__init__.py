"""`orch history`: each case over many runs."""
