"""A counted network as text, JSON or CSV."""
