"""Services that the daemon notifies of events: advice, weather, outputs and inference."""
