"""From source to executable, with a cache."""
