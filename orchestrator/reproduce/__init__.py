"""`orch reproduce`: published figures beside our own, and a verdict on each claim."""
