"""Assembly of parsed files into stations: time zones, merging and hourly aggregation."""
