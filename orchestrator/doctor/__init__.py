"""`orch doctor`: whether the lab is ready."""
