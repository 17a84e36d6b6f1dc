"""The commands that need no device."""
