"""Stored runs, and the rows, tables, exports and plots that are derived from them."""
