"""The forms in which the gateway offers a station's forecast."""

from typing import Literal

ForecastVariant = Literal[
    "published",  # what the topic carries
    "extended",  # the same over the model's whole horizon, which is 48 hours for irradiance
    "unwatered",  # never from an imported model: only fieldcast's assume that nobody waters
]
