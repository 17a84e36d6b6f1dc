"""From source to executable, with a cache, and what the compiler did on the way."""
