"""From a real station's history to forecasts on a broker."""

import io

import numpy as np
import pytest
from rich.console import Console

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.demo import results, schwingbach
from fieldcast_train.demo.replay import replay_history
from fieldcast_train.demo.runner import run_demo
from tests.support import station

TOLERANCES = {"moisture": 1e-4, "irradiance": 1.0}


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    return station.train_and_export(tmp_path_factory.mktemp("trained"))


@pytest.fixture(scope="module")
def history():
    return station.slice_history("2016-04-20", 40)


@pytest.mark.parametrize(("runtime", "suffix"), [("litert", "tflite"), ("onnxruntime", "onnx")])
def test_published_forecasts_equal_predict_output(
    broker, client, start_daemon, model_directory, history, tmp_path, runtime, suffix
):
    """The origins cover the first reading, a partly filled window and a sliding window."""
    config = station.make_site_config(history)
    start_daemon(broker, config=config, models=model_directory, runtime=runtime)
    start = history.start
    origins = [*range(start, start + 48), *range(start + 48, history.end, 7)]
    published = station.predict_with_daemon(client, history, origins)
    for task in FORECAST_TASKS:
        model_path = model_directory / f"{task}.{suffix}"
        expected = station.predict_with_cli(model_path, history, origins, tmp_path)
        np.testing.assert_allclose(published[task], expected, rtol=0, atol=TOLERANCES[task] / 2)


def test_demo_compares_received_forecasts_with_observations(model_directory, history, tmp_path):
    hours = range(history.start + 24 * 29, history.start + 24 * 36)
    batches = replay_history(history, hours, model_directory)
    messages = [message for batch in batches for message in batch]
    moisture, irradiance = (
        results.PublishedForecasts.from_messages(task, messages) for task in FORECAST_TASKS.values()
    )
    assert list(moisture.origins) == list(irradiance.origins) == list(hours)
    model_path = model_directory / "moisture.tflite"
    expected = station.predict_with_cli(model_path, history, hours, tmp_path)
    np.testing.assert_allclose(moisture.bands, expected, rtol=0, atol=TOLERANCES["moisture"])

    console = Console(file=io.StringIO(), width=80)
    console.print(results.build_example_table(history, moisture, irradiance))
    origin = next(hour for hour in hours if hour % 72 == 0)
    observed = history.values[Quantity.SOIL_MOISTURE, origin + 72 - history.start]
    assert f") {observed:.3f} " in " ".join(console.file.getvalue().split())
    assert "persistence" in results.format_scores(history, irradiance)
    results.plot_forecasts(history, moisture, irradiance).savefig(tmp_path / "forecast.png")


def test_swapped_days_and_months_in_demo_data_are_corrected():
    """Read as written, the weather of 7 January would be dated 1 July."""
    temperatures = station.slice_history("2015-07-01", 12).values[Quantity.AIR_TEMPERATURE]
    assert temperatures.reshape(12, 24).mean(axis=1).min() > 10
    assert np.isfinite(schwingbach.load_history().values[Quantity.SOIL_MOISTURE]).sum() > 26_000


def test_demo_rejects_output_directory_with_other_files(tmp_path):
    (tmp_path / "models").mkdir()
    with pytest.raises(FieldcastError, match="contains other files"):
        run_demo(tmp_path)
