"""The commands under Measure."""
