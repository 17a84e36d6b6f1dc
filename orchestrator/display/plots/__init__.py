"""Figures, drawn with no display. Users' text is never read as mathematics."""
