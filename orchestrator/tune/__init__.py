"""`orch tune`: searches a manifest's space on each device."""
