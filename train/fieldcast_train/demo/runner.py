"""Run the demo's steps, printing the equivalent command for each."""

import subprocess
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import msgspec
from rich.console import Console
from rich.progress import track

from fieldcast_edge import runtime, table_csv
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.core.times import HOURS_PER_DAY
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.forecaster import Forecaster
from fieldcast_export.exporting import export
from fieldcast_train.demo import results, schwingbach
from fieldcast_train.demo.replay import ReceivedForecast, build_reading_payload, replay_history
from fieldcast_train.forecasting.evaluation.backtest import BacktestOptions
from fieldcast_train.forecasting.evaluation.evaluate import evaluate_forecaster
from fieldcast_train.forecasting.evaluation.reference import load_reference
from fieldcast_train.options import parse_hour_option

_TABLE_FILENAME = "schwingbach.csv"
_REPLAY_START, _REPLAY_WEEKS = "2016-05-01", 6


def run_demo(output: str | Path = "demo-output") -> Path:
    """Train, export and replay in the directory `output`, and return the path of the plot.

    Raises:
        FieldcastError: The demo extra is not installed, or `output` contains unrelated files.
    """
    directory = Path(output)
    table_path, model_directory = directory / _TABLE_FILENAME, directory / "models"
    if not (find_spec("spotpy") and find_spec("amqtt")):
        raise FieldcastError("The demo needs its extra. In the checkout: uv sync --extra demo")
    if directory.exists() and any(directory.iterdir()) and not table_path.exists():
        raise FieldcastError(f"--output {directory} contains other files. Pass a new directory.")
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)

    def print_step(title: str, command: str | None = None) -> None:
        console.print(f"\n{title}", style="bold")
        if command:
            console.print(f"$ {command}", style="cyan")

    print_step("1. Read a station's history: Schwingbach, Germany, 2014 to 2016")
    console.print(schwingbach.CREDIT)
    directory.mkdir(parents=True, exist_ok=True)
    with table_path.open("w", newline="", encoding="utf-8") as file:
        hour_count = table_csv.write([schwingbach.load_history()], file)
    console.print(f"Wrote {table_path}: {hour_count:,} hours")
    [history] = table_csv.read(table_path)

    until = schwingbach.HELD_OUT_START
    run_directories = [directory / "runs" / task for task in FORECAST_TASKS]
    commands = {
        task: ["train", task, str(table_path), "--until", until, "-o", str(run_directory)]
        for task, run_directory in zip(FORECAST_TASKS, run_directories, strict=True)
    }
    with ExitStack() as stack:
        # Each run keeps about one core busy, so both start at once. Their output is shown in turn.
        processes = {task: _start_command(stack, commands[task]) for task in commands}
        for number, (task, process) in enumerate(processes.items(), 2):
            print_step(f"{number}. Train for {task}", f"fieldcast {' '.join(commands[task])}")
            assert process.stdout is not None
            for line in process.stdout:
                console.print(line, end="")
            if status := process.wait():
                raise FieldcastError(f"The demo stopped: training exited with status {status}.")

    command = f"fieldcast export {' '.join(map(str, run_directories))} -o {model_directory}"
    print_step("4. Export for the gateway", command)
    for result in export(run_directories, model_directory):
        console.print(
            f"{result.path}: {result.mode}, {result.size / 1000:.0f} kB, {result.errors[0]}"
        )

    print_step(f"5. Compare with the starters on {until[:4]}, which neither has seen")
    for task in FORECAST_TASKS:
        model_path = model_directory / f"{task}.tflite"
        console.print(f"$ fieldcast evaluate {model_path} {table_path}", style="cyan")
        _print_evaluation(console, model_path, history)

    command = f"fieldcast-edge run --models {model_directory}"
    print_step(f"6. Replay {_REPLAY_WEEKS} held-out weeks over MQTT", command)
    start_hour = parse_hour_option(_REPLAY_START, "the replay")
    hours = range(start_hour, start_hour + _REPLAY_WEEKS * 7 * HOURS_PER_DAY)
    batches = replay_history(history, hours, model_directory)
    messages = [
        message
        for batch in track(batches, "Replaying", len(hours), console=console, transient=True)
        for message in batch
    ]
    _print_message_pair(console, history, messages[0])

    print_step(f"7. Compare the {len(messages):,} received forecasts with the observations")
    moisture, irradiance = (
        results.PublishedForecasts.from_messages(task, messages) for task in FORECAST_TASKS.values()
    )
    console.print(results.build_example_table(history, moisture, irradiance), soft_wrap=False)
    console.print()
    for forecasts in (moisture, irradiance):
        console.print(results.format_scores(history, forecasts))
    plot_path = directory / "forecast.png"
    results.plot_forecasts(history, moisture, irradiance).savefig(plot_path, dpi=120)
    console.print(f"\nOpen {plot_path}, and report.html in each run directory.", style="bold")
    return plot_path


def _start_command(stack: ExitStack, arguments: list[str]) -> subprocess.Popen[str]:
    """Start `fieldcast` in a child process that is terminated when `stack` closes."""
    process = subprocess.Popen(
        [sys.executable, "-X", "utf8", "-m", "fieldcast_train.cli.launch", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    stack.enter_context(process)
    stack.callback(process.terminate)
    return process


def _print_evaluation(console: Console, model_path: Path, history: Hourly) -> None:
    """Print the verdict of `fieldcast evaluate`, and say plainly if training did not help."""
    forecaster = Forecaster(runtime.load(model_path))
    reference = load_reference(forecaster.task.name, None)
    evaluation = evaluate_forecaster(
        forecaster, reference, [history], BacktestOptions(), log_line=lambda line: None
    )
    console.print(str(evaluation))
    if not evaluation.verdict.text.startswith("Better"):
        console.print(
            f"Training did not help for {forecaster.task.name}. The starter was already "
            "pretrained on this station."
        )


def _print_message_pair(console: Console, history: Hourly, message: ReceivedForecast) -> None:
    """Print a reading and the forecast that followed it, with the bands abbreviated."""
    forecast = msgspec.json.decode(message.payload)
    forecast |= {band: [*forecast[band][:3], "..."] for band in ("p10", "p50", "p90")}
    for direction, topic_level, payload in (
        ("published to", "reading", build_reading_payload(history, message.origin)),
        ("received on", message.task, forecast),
    ):
        text = msgspec.json.format(msgspec.json.encode(payload), indent=0).decode()
        console.print(f"{direction} fieldcast/{history.station}/{topic_level}")
        console.print("  " + text.replace('"..."', "..."))
    console.print('The status is "stale" because these readings are years old.')
