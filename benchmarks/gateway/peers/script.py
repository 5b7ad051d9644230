"""A plain forecast script: paho, json, NumPy and LiteRT or Keras, with windows in memory only.

    script.py PORT litert MODELS [WINDOWS.json]
    script.py PORT keras RUNS [WINDOWS.json]

It forecasts on every reading, with fieldcast's own models and feature code.
"""

import json
import math
import socket
import sys
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import numpy as np
import paho.mqtt.client as mqtt

from fieldcast_edge.core.hourly import WINDOW_HOURS, Windows
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, QUANTITY_SPECS
from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.features import get_feature_set

FIELDS = [
    (q.key, int(q), QUANTITY_SPECS[q].minimum, QUANTITY_SPECS[q].maximum) for q in HOURLY_QUANTITIES
]
MEANS = slice(1, 7)


def load_litert(directory: Path, task: str) -> Callable[[Floats], Floats]:
    from ai_edge_litert.interpreter import Interpreter

    model = Interpreter(str(directory / f"{task}.tflite"), num_threads=1)
    model.allocate_tensors()
    input_index, output_index = (
        model.get_input_details()[0]["index"],
        model.get_output_details()[0]["index"],
    )

    def run(features: Floats) -> Floats:
        model.set_tensor(input_index, features)
        model.invoke()
        return model.get_tensor(output_index)

    return run


def load_keras(directory: Path, task: str) -> Callable[[Floats], Floats]:
    from fieldcast_export.run_directory import read_network

    model = read_network(directory / task).build_full_model()
    return lambda features: model.predict(features, verbose=0)["bands"]


class Station:
    def __init__(self, hour: int, latitude: float = 0, longitude: float = 0) -> None:
        self.values = np.full((1, len(HOURLY_QUANTITIES), WINDOW_HOURS), np.nan, np.float32)
        self.metadata = np.array([latitude]), np.array([longitude]), np.array([False])
        self.hour = hour
        self.sums, self.counts = [0.0] * len(HOURLY_QUANTITIES), [0] * len(HOURLY_QUANTITIES)

    def add_reading(self, hour: int, values: list[tuple[int, float]]) -> None:
        window = self.values[0]
        if hour > self.hour:
            for row in range(MEANS.start, MEANS.stop):
                if self.counts[row]:
                    window[row, -1] = self.sums[row] / self.counts[row]
            shift = min(hour - self.hour, WINDOW_HOURS)
            window[:, :-shift] = window[:, shift:]
            window[:, -shift:] = np.nan
            self.hour, self.sums, self.counts = (
                hour,
                [0.0] * len(HOURLY_QUANTITIES),
                [0] * len(HOURLY_QUANTITIES),
            )
        for row, value in values:
            self.sums[row] += value
            self.counts[row] += 1
            if row < MEANS.start:
                window[row, -1] = value
            elif row >= MEANS.stop:
                window[row, -1] = self.sums[row]


def on_connect(client: mqtt.Client, *_: object) -> None:
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.subscribe("fieldcast/+/reading", qos=1)


def on_message(client: mqtt.Client, _: object, message: mqtt.MQTTMessage) -> None:
    try:
        reading = json.loads(message.payload)
        hour = math.ceil(datetime.fromisoformat(reading["time"]).timestamp() / 3600)
        values = [
            (row, reading[key])
            for key, row, minimum, maximum in FIELDS
            if key in reading and minimum <= reading[key] <= maximum
        ]
    except (ValueError, KeyError, TypeError) as error:
        print("bad reading:", error, file=sys.stderr)
        return
    name = message.topic.split("/")[1]
    if (station := stations.get(name)) is None:
        station = stations[name] = Station(hour)
    if hour < station.hour:
        return
    station.add_reading(hour, values)
    windows = Windows(station.values, np.array([hour]), *station.metadata)
    header = {
        "station": name,
        "origin": format_timestamp(hour * 3600),
        "issued": format_timestamp(time.time()),
        "valid_until": format_timestamp((hour + 3) * 3600),
        "status": "ok",
    }
    for task, unit, decimals, hours, compute, run in tasks:
        p10, p50, p90 = run(compute(windows))[0, :, :hours].astype(float).round(decimals).tolist()
        body = header | {"model": task, "unit": unit, "p10": p10, "p50": p50, "p90": p90}
        client.publish(f"fieldcast/{name}/{task}", json.dumps(body, separators=(",", ":")), qos=1)


port, load, directory = int(sys.argv[1]), globals()[f"load_{sys.argv[2]}"], Path(sys.argv[3])
tasks = [
    ("moisture", "m3/m3", 4, 72, get_feature_set("moisture").compute, load(directory, "moisture")),
    (
        "irradiance",
        "W/m2",
        0,
        24,
        get_feature_set("irradiance").compute,
        load(directory, "irradiance"),
    ),
]
stations: dict[str, Station] = {}
for file in map(Path, sys.argv[4:]):
    index = json.loads(file.read_bytes())
    with file.with_suffix(".f32").open("rb") as windows:
        for name, coordinates in index["stations"].items():
            stations[name] = Station(index["hour"], *coordinates)
            windows.readinto(stations[name].values)

client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.on_connect, client.on_message = on_connect, on_message
client.max_inflight_messages_set(0)
client.connect("127.0.0.1", port)
client.loop_forever()
