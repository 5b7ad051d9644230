"""Forecast models, the persistence baseline, scoring and sensor fault detection."""

from fieldcast_edge.forecaster.model import Forecaster

__all__ = ["Forecaster"]
