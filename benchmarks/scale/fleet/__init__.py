"""What a visit costs beside four other ways to do it, and how a run grows with the fleet."""
