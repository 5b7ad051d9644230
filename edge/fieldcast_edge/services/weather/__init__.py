"""Optional weather forecasts, and their effect on the published forecasts."""
