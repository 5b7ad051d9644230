"""Forecasts of the power and daily energy of photovoltaic arrays."""
