"""The payload of `<prefix>/<station>/summary`."""

from msgspec import Struct


class StationSummary(Struct, frozen=True, kw_only=True):
    """A station's key numbers. A number is null if it is unknown or its sensor has a fault.

    Do not act on it after `valid_until`. Days are those of the site's time zone, and `date` is
    today. Moisture is in `moisture_unit`, and its forecasts are medians for 24 and 72 hours after
    the latest reading. Today's insolation and reference evapotranspiration (FAO-56) cover the whole
    day, measured so far and forecast for the rest. `rain_today_mm` is measured since midnight, and
    `rain_tomorrow_mm` is the weather feed's.
    """

    station: str
    issued: str
    valid_until: str
    date: str
    moisture_unit: str | None
    moisture_now: float | None
    moisture_24h: float | None
    moisture_72h: float | None
    insolation_today_kwh_m2: float | None
    insolation_tomorrow_kwh_m2: float | None
    rain_yesterday_mm: float | None
    rain_today_mm: float | None
    rain_tomorrow_mm: float | None
    reference_et_yesterday_mm: float | None
    reference_et_today_mm: float | None
    reference_et_tomorrow_mm: float | None
