"""Data for pretraining the starter models."""
