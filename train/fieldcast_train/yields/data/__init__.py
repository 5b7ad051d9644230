"""Read, merge and preprocess yield, weather, soil and satellite tables."""
