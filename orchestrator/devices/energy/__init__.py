"""Joules a call, from a meter on the device."""
