"""Decoding of device messages into readings."""
