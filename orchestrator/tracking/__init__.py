"""Did a change make it slower, and which change."""
