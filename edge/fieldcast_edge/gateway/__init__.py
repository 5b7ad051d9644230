"""The gateway's state and forecasts, independent of the network."""
