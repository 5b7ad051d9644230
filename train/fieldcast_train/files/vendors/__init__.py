"""Formats of individual services and loggers that need more than header patterns."""
