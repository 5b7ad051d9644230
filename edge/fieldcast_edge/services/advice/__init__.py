"""Irrigation advice: whether to water each zone, and for how long."""
