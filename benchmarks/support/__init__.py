"""What the sections share: their size, their table, and their ways to reach orch."""
