"""CPU time of the table, yield and image jobs, on synthetic input at 1x and 10x a typical size.

    python -m benchmarks.task_speed [commands] [topics]

Import time is excluded. `topics` needs Mosquitto, and Linux.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

import pandas as pd
from PIL import Image

from fieldcast_edge.answers import Answerer
from fieldcast_edge.runtime import load
from fieldcast_export.exporting import export
from fieldcast_train.evaluating import evaluate
from fieldcast_train.images.train import train_image
from fieldcast_train.predicting import predict
from fieldcast_train.tables.train import train_table
from fieldcast_train.yields.train import train_yield
from tests.support import task_samples
from tests.support.broker import Mosquitto
from tests.support.client import Client
from tests.support.daemon import DaemonProcess

SIZES = {"table": (5000, "rows"), "yield": (50, "regions"), "image": (300, "images")}


def measure_cpu_seconds(
    function: Callable[..., object], *arguments: object, repeats: int = 1
) -> float:
    """Return the mean CPU seconds of `function(*arguments)` over `repeats` calls."""
    start_time = time.process_time()
    for _ in range(repeats):
        function(*arguments)
    return (time.process_time() - start_time) / repeats


def write_input(task: str, count: int, path: Path) -> Path:
    """Write `count` synthetic rows, regions or images for `task`, and return the path."""
    if task == "table":
        task_samples.make_plot_table(count, seed=count).to_csv(
            path.with_suffix(".csv"), index=False
        )
        return path.with_suffix(".csv")
    if task == "yield":
        return task_samples.write_yield_files(path, count)
    return task_samples.write_images(path, {"bare": count // 2, "weed": count // 2})


def train_model(task: str, source: Path, run: Path) -> None:
    """Train a model for `task`. Image models run two epochs, as each epoch costs the same."""
    if task == "table":
        train_table(source, ["litres (a day)", "grade"], run)
    elif task == "yield":
        train_yield(source, run)
    else:
        train_image(source, run, epochs=2)


def benchmark_commands(work_directory: Path) -> None:
    """Print the CPU time of train, predict and evaluate at both sizes."""
    seconds = {}
    for task, (typical_count, unit) in SIZES.items():
        model = work_directory / "models" / f"{task}.tflite"
        for label, count in (("typical", typical_count), ("ten times", 10 * typical_count)):
            source, description = (
                write_input(task, count, work_directory / f"{task}-{count}"),
                f"{typical_count:,} {unit}",
            )
            for name, function, arguments in (
                ("train", train_model, (task, source, work_directory / "run")),
                ("predict", predict, (model, source, work_directory / "out.csv")),
                ("evaluate", evaluate, (model, source, work_directory / "page.html")),
            ):
                seconds[task, description, name, label] = measure_cpu_seconds(function, *arguments)
    table = pd.Series(seconds).unstack(sort=False)
    print(
        table.assign(ratio=table["ten times"] / table["typical"]).round(2).to_string(), flush=True
    )


def benchmark_topics(work_directory: Path) -> None:
    """Print the CPU time per prediction for each kind of MQTT input."""
    season = pd.date_range("2021-04-01", "2021-09-30").strftime("%F")
    record = {"County": "County 1", "Year": 2021, "Temp (°F)": dict.fromkeys(season, 60)}
    small, large = (
        task_samples.make_image("weed", 0, s, "JPEG") for s in ((1280, 960), (4000, 3000))
    )
    for label, name, payload in (
        ("a table's record", "table", json.dumps(task_samples.PLOT_RECORD).encode()),
        ("a season's daily record", "yield", json.dumps(record).encode()),
        ("a JPEG of 1.2 megapixels", "image", small),
        ("a JPEG of 12 megapixels", "image", large),
    ):
        answerer = Answerer(load(work_directory / "models" / f"{name}.tflite"))
        assert answerer.answer(payload).prediction
        cpu_seconds = measure_cpu_seconds(
            answerer.answer, payload, repeats=20 if name == "image" else 500
        )
        line = f"{label}: {1000 * cpu_seconds:.2f} ms"
        if name == "image":
            baseline_seconds = measure_cpu_seconds(decode_full_image, payload, repeats=5)
            line += f", {cpu_seconds / baseline_seconds:.2f} of a plain decode and resize"
        print(line)
    benchmark_forecast_latency(work_directory, large)


def decode_full_image(content: bytes) -> None:
    """Decode at full resolution and resize: the baseline for image inputs."""
    Image.open(BytesIO(content)).resize((24, 24))


def benchmark_forecast_latency(work_directory: Path, image: bytes) -> None:
    """Print the forecast latency with and without a preceding burst of images."""
    broker = Mosquitto(work_directory / "broker").start()
    daemon = DaemonProcess(broker, work_directory / "gateway", models=work_directory / "models")
    try:
        daemon.start()
        client = Client(broker.port, "fieldcast/+/moisture", "fieldcast/+/+/output")
        for image_count in (0, 20):
            forecast_latencies, completion_times = [], []
            for _ in range(9):
                client.publish_all([("fieldcast/north/image/input", image)] * image_count)
                start_time = time.perf_counter()
                client.publish("fieldcast/north/reading", {"soil_moisture": 0.2})
                client.wait_for("fieldcast/north/moisture")
                forecast_latencies.append(time.perf_counter() - start_time)
                for _ in range(image_count):
                    assert client.wait_for("fieldcast/north/image/output").json["status"] == "ok"
                completion_times.append(time.perf_counter() - start_time)
            status = Path(f"/proc/{daemon.pid}/status").read_text()
            peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
            print(
                f"behind {image_count} JPEGs of 12 megapixels: forecast after "
                f"{1000 * statistics.median(forecast_latencies):.0f} ms, last prediction after "
                f"{1000 * statistics.median(completion_times):.0f} ms; peak memory {peak:.0f} MiB"
            )
        client.close()
    finally:
        daemon.stop()
        broker.stop()


def main() -> None:
    benchmarks = {"commands": benchmark_commands, "topics": benchmark_topics}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(benchmarks))
    names = parser.parse_args().parts or benchmarks
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        for task, count in (("table", 200), ("yield", 12), ("image", 60)):
            train_model(
                task,
                write_input(task, count, work_directory / f"first-{task}"),
                work_directory / task,
            )
        export(
            [work_directory / task for task in SIZES], work_directory / "models", formats=["tflite"]
        )
        for name in names:
            benchmarks[name](work_directory)


if __name__ == "__main__":
    main()
