"""The sections on how well orch times code."""
