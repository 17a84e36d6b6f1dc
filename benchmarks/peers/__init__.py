"""The tools that orch is set beside."""
