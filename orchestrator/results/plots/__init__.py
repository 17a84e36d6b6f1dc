"""Runs and rooflines as figures."""
