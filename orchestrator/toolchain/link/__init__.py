"""Linking for every target, with zig's libraries and linkers, and link-time optimisation."""
