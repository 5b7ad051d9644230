"""Training examples and time splits for the forecasters."""
