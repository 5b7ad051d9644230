"""The [weather] table of gateway.toml."""

from typing import Annotated

from msgspec import Meta, Struct


class WeatherConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """Weather forecast settings.

    Forecasts on the weather topic are always accepted. `url` is contacted only if `poll` is true.
    """

    poll: bool = False
    url: str = "https://api.open-meteo.com/v1/forecast"
    api_key_env: str | None = None
    poll_minutes: Annotated[float, Meta(ge=15, le=1440)] = 60.0
    max_age_hours: Annotated[float, Meta(gt=0, le=72)] = 12.0

    def __post_init__(self) -> None:
        # The message omits the URL, as its query string may contain an API key.
        if not self.url.startswith(("https://", "http://")) or "?" in self.url:
            raise ValueError("url must start with https:// or http://, and have no query string")
        if self.poll and self.poll_minutes >= self.max_age_hours * 60:
            raise ValueError(
                f"poll_minutes = {self.poll_minutes:g} must be shorter than max_age_hours = "
                f"{self.max_age_hours:g}, or forecasts expire between polls"
            )
