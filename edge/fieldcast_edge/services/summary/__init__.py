"""The retained summary topic: a few numbers for each station, for simple controllers."""
