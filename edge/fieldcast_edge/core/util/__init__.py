"""General-purpose helpers for arrays, clocks, files, names and payloads."""
