"""The gateway side of fieldcast: readings in, forecasts and advice out. See docs/python-api.md."""

__version__ = "0.2.0"
