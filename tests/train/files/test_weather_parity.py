"""`predict --weather` and the gateway publish the same bands for the same feed."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fieldcast_edge
from fieldcast_edge.core.times import format_timestamp
from fieldcast_train.predicting import predict
from tests.support.open_meteo import build_open_meteo_response
from tests.support.zones import ZoneReplay
from tests.train.files.synthetic import COORDINATES, make_weather

HOUR_COUNT = 96
FEED_HOURS = 84


@pytest.mark.parametrize("task", ["moisture", "irradiance"])
def test_backtest_matches_the_gateway(request, tmp_path, task):
    weather = make_weather("2027-05-01", days=8)
    times = weather.time.dt.as_unit("s").astype(int).tolist()
    gateway = ZoneReplay("[site]\nlatitude = 48\nlongitude = 11", now=times[0], drying=None)
    request.addfinalizer(gateway.close)
    archive = []
    for index, reading in enumerate(weather.drop(columns="time")[:HOUR_COUNT].to_dict("records")):
        gateway.now = times[index]
        if index % 6 == 0:
            future = weather[index : index + FEED_HOURS]
            rain, irradiance = future.rain * 3, (future.irradiance * 0.8).round()
            response = build_open_meteo_response(
                gateway.now, precipitation=rain.tolist(), shortwave_radiation=irradiance.tolist()
            )
            gateway.publish("fieldcast/north/weather", response)
            issued = format_timestamp(gateway.now)
            archive.append(future[["time"]].assign(issued=issued, rain=rain, irradiance=irradiance))
        gateway.publish("fieldcast/north/reading", {"time": gateway.now, **reading})
    topic = f"fieldcast/north/{task}"
    published = json.loads(next(m for m in gateway.messages[::-1] if m.topic == topic).payload)

    weather[:HOUR_COUNT].assign(station="north", **COORDINATES).to_csv(
        tmp_path / "a.csv", index=False
    )
    pd.concat(archive).to_csv(tmp_path / "forecast.csv", index=False)
    model = Path(fieldcast_edge.__file__).with_name("starters") / f"{task}.tflite"
    rows = predict(model, tmp_path / "a.csv", weather=tmp_path / "forecast.csv")
    last_forecast = rows[rows.origin == rows.origin.max()]
    for band in ("p10", "p50", "p90"):
        tolerance = 2e-4 if task == "moisture" else 0.5
        np.testing.assert_allclose(last_forecast[band], published[band], atol=tolerance)
