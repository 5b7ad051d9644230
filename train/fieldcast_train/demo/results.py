"""Tabulate, score and plot the forecasts that the demo received."""

from collections.abc import Sequence

import msgspec
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import DateFormatter
from matplotlib.figure import Figure
from msgspec import Struct
from numpy.typing import NDArray
from rich import box
from rich.table import Table

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.tasks import ForecastTask
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.forecaster.metrics import get_observed_values
from fieldcast_edge.forecaster.persistence import predict_persistence
from fieldcast_train.demo.replay import ReceivedForecast
from fieldcast_train.demo.schwingbach import CREDIT
from fieldcast_train.forecasting.evaluation.scores import MeanScores
from fieldcast_train.forecasting.hours import format_date, to_datetimes
from fieldcast_train.report.charts import MODEL_COLOR, OBSERVED_COLOR, style_axes

_PLOTTED_IRRADIANCE_DAYS = 10
_NOON_INDEX = 11  # in a forecast from midnight, the hour that ends at 12:00


class _BandsPayload(Struct):
    p10: list[float]
    p50: list[float]
    p90: list[float]


class PublishedForecasts(Struct, frozen=True):
    """The forecasts of one task. `bands` is (origins, 3, horizon)."""

    task: ForecastTask
    origins: NDArray[np.int64]
    bands: Floats

    @classmethod
    def from_messages(
        cls, task: ForecastTask, messages: Sequence[ReceivedForecast]
    ) -> PublishedForecasts:
        """Decode those `messages` that belong to `task`."""
        messages = [message for message in messages if message.task == task.name]
        payloads = (msgspec.json.decode(item.payload, type=_BandsPayload) for item in messages)
        return cls(
            task=task,
            origins=np.array([message.origin for message in messages]),
            bands=np.array([(item.p10, item.p50, item.p90) for item in payloads], np.float32),
        )

    def select_consecutive(self) -> list[tuple[int, Floats]]:
        """Return (origin, bands) of forecasts from midnight UTC that follow without overlap."""
        forecasts = zip(self.origins.tolist(), self.bands, strict=True)
        return [(origin, bands) for origin, bands in forecasts if origin % self.task.horizon == 0]


def build_example_table(
    history: Hourly, moisture: PublishedForecasts, irradiance: PublishedForecasts
) -> Table:
    """Tabulate every third midnight's forecasts: moisture in 72 hours, and irradiance at noon."""
    table = Table(
        "forecast on",
        "moisture in 72 h\np50 (p10 to p90)",
        "observed\nm3/m3",
        "rain\nmm",
        "irradiance at noon\np50 (p10 to p90)",
        "observed\nW/m2",
        box=box.SIMPLE,
        padding=(0, 0, 0, 1),
        show_edge=False,
    )
    irradiance_by_origin = dict(irradiance.select_consecutive())
    for origin, moisture_bands in moisture.select_consecutive():
        if (irradiance_bands := irradiance_by_origin.get(origin)) is not None:
            observed = history.get_range(origin + 1, origin + 1 + moisture.task.horizon)
            table.add_row(
                format_date(origin),
                "{1:.3f} ({0:.3f}-{2:.3f})".format(*moisture_bands[:, -1]),
                f"{observed[Quantity.SOIL_MOISTURE, -1]:.3f}",
                f"{np.nansum(observed[Quantity.RAIN]):.0f}",
                "{1:.0f} ({0:.0f}-{2:.0f})".format(*irradiance_bands[:, _NOON_INDEX]),
                f"{observed[Quantity.IRRADIANCE, _NOON_INDEX]:.0f}",
            )
    return table


def format_scores(history: Hourly, forecasts: PublishedForecasts) -> str:
    """Return one line with the mean absolute error, that of persistence, and the coverage."""
    task, origins = forecasts.task, forecasts.origins
    scores = MeanScores.from_bands(
        forecasts.bands,
        predict_persistence(history.windows(origins), task.name, task.horizon),
        get_observed_values(history, task.name, origins, task.horizon),
    )
    return (
        f"{task.name}: mean absolute error {scores.mae:.3g} {task.quantity.unit} "
        f"(persistence {scores.baseline_mae:.3g}); {scores.coverage:.0%} inside the band"
    )


def plot_forecasts(
    history: Hourly, moisture: PublishedForecasts, irradiance: PublishedForecasts
) -> Figure:
    """Plot rain, and consecutive forecasts of both tasks over the observations."""
    figure = Figure(figsize=(10, 6.6), layout="constrained")
    rain_axes, moisture_axes, irradiance_axes = figure.subplots(3, height_ratios=(1, 4, 3))
    rain_axes.sharex(moisture_axes)
    title = "Soil moisture at 10 cm, forecast 72 hours ahead without a weather forecast"
    style_axes(rain_axes, y_label="rain, mm", title=title)
    style_axes(moisture_axes, y_label="m³/m³")
    title = "Irradiance, forecast 24 hours ahead at midnight"
    style_axes(irradiance_axes, y_label="W/m²", title=title)
    hours = _draw_forecasts(moisture_axes, history, moisture)
    _draw_forecasts(irradiance_axes, history, irradiance, _PLOTTED_IRRADIANCE_DAYS)
    rain = history.get_range(hours.start, hours.stop)[Quantity.RAIN]
    rain_axes.vlines(to_datetimes(hours), 0, rain, color=OBSERVED_COLOR, lw=1)
    rain_axes.tick_params(labelbottom=False)
    rain_axes.set_ylim(bottom=0)
    rain_axes.margins(x=0.005)
    moisture_axes.legend(
        frameon=False, ncols=3, fontsize=9, loc="upper center", bbox_to_anchor=(0.38, 1)
    )
    caption = f"Schwingbach, Germany, {format_date(hours.start)[:4]}: held-out weeks. {CREDIT}"
    figure.supxlabel(caption, fontsize=7.5, color="#5b6773")
    return figure


def _draw_forecasts(
    axes: Axes, history: Hourly, forecasts: PublishedForecasts, max_count: int | None = None
) -> range:
    """Draw up to `max_count` consecutive forecasts, and return the hours that they span."""
    selected, horizon = forecasts.select_consecutive()[:max_count], forecasts.task.horizon
    hours = range(selected[0][0], selected[-1][0] + horizon + 1)
    observed = history.get_range(hours.start, hours.stop)[forecasts.task.quantity]
    axes.plot(to_datetimes(hours), observed, color=OBSERVED_COLOR, lw=1, label="observed", zorder=3)
    for origin, (p10, p50, p90) in selected:
        times = to_datetimes(origin + 1 + np.arange(horizon))
        [line] = axes.plot(times, p50, color=MODEL_COLOR, lw=1.6)
        band = axes.fill_between(times, p10, p90, color=MODEL_COLOR, alpha=0.2, lw=0)
    line.set_label("forecast, p50")
    band.set_label("p10 to p90")
    axes.xaxis.set_major_formatter(DateFormatter("%d %b"))
    axes.margins(x=0.005)
    return hours
