"""Backtests, scores and reports for the forecasters."""
