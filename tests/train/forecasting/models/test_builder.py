from typing import get_args

import numpy as np
import pytest
from keras_tuner import HyperParameters
from msgspec.structs import replace

from fieldcast_edge import runtime
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.core.times import format_hour
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.forecaster.model import BANDS_OUTPUT, STARTER_DIRECTORY
from fieldcast_export.run_directory import HeldOutSet, LearningCurves, write_run
from fieldcast_train.cli.commands.train_forecaster import ArchitectureName
from fieldcast_train.demo.replay import build_reading_payload
from fieldcast_train.fitting.loop import (
    Examples,
    FitConfig,
    compute_pinball_loss,
    fit_model,
    set_random_seed,
)
from fieldcast_train.forecasting.models.builder import TRUNKS, ModelBuilder
from fieldcast_train.forecasting.models.manifest import build_manifest
from fieldcast_train.forecasting.starter_weights import load_starter
from tests.edge.histories import make_incomplete_windows
from tests.support import station
from tests.support.conversion import convert_in_process


def test_command_offers_every_architecture():
    assert get_args(ArchitectureName) == tuple(TRUNKS)


@pytest.mark.parametrize(("task", "tolerance"), [("moisture", 0.001), ("irradiance", 3)])
def test_starter_weights_match_gateway_starter_model(task, tolerance):
    builder, starter = ModelBuilder(task), load_starter(task)
    network = builder.build_network(starter.scalers, HyperParameters())
    network.core.set_weights(starter.weights)
    rows = builder.features.compute(make_incomplete_windows())
    expected = runtime.load(STARTER_DIRECTORY / f"{task}.tflite").run(rows)[BANDS_OUTPUT]
    assert np.abs(network.predict(rows)[BANDS_OUTPUT] - expected).mean() < tolerance


def test_moisture_is_monotonic_in_rain_for_random_weights():
    builder, starter = ModelBuilder("moisture"), load_starter("moisture")
    network, rng = (
        builder.build_network(starter.scalers, HyperParameters()),
        np.random.default_rng(0),
    )
    network.core.set_weights([rng.normal(0, 0.2, weights.shape) for weights in starter.weights])
    windows = make_incomplete_windows()
    extra_rain = rng.exponential(20, (48, 72)) * (rng.random((48, 72)) < 0.1)
    drier, wetter = (
        network.predict(builder.features.compute(replace(windows, rain=rain)))[BANDS_OUTPUT]
        for rain in (windows.rain, windows.rain + extra_rain)
    )
    assert (wetter >= drier - 1e-5).all()
    assert (wetter > drier + 0.01).any()
    assert (np.diff(wetter, axis=1) >= 0).all()


@pytest.mark.parametrize(
    ("task", "architecture"),
    [
        ("irradiance", "mlp"),
        ("moisture", "lstm"),
        ("irradiance", "bilstm"),
        ("irradiance", "gru"),
        ("moisture", "patchtst"),
    ],
)
def test_each_architecture_is_exported_to_both_formats_and_served(
    task, architecture, tmp_path, broker, client, start_daemon
):
    builder, history = ModelBuilder(task, architecture), station.slice_history("2016-04-20", 20)
    features, origins = builder.features, np.arange(history.start + 5, history.end - 72, 17)
    windows = history.windows(origins)
    rows = features.compute(windows)
    scalers = builder.fit_scalers(rows)
    set_random_seed(0)
    network = builder.build_network(scalers, HyperParameters())
    observed = history.get_future_values(features.quantity, origins, features.horizon)
    run = write_run(
        tmp_path,
        network,
        build_manifest(builder, [history], scalers=scalers, example_count=len(rows)),
        calibration=rows,
        held_out=HeldOutSet(rows, {BANDS_OUTPUT: observed}),
        curves=LearningCurves(),
    )
    expected, origin_time = network.predict(rows)[BANDS_OUTPUT], format_hour(int(origins[1]))

    for model_format, file in convert_in_process(tmp_path).items():
        (path := tmp_path / model_format / file.file_name).parent.mkdir()
        path.write_bytes(file.content)
        model = runtime.load(path)
        bands = Forecaster(model).predict(windows, features.horizon)
        assert file.mode == "dynamic"
        assert len(file.content) < 250_000
        np.testing.assert_allclose(bands, expected, atol=0.02 * np.ptp(expected))

        config = station.make_site_config(history)
        daemon = start_daemon(broker, config=config, models=path.parent, runtime=model.runtime)
        client.clear()
        client.publish_all(
            ("fieldcast/plot/reading", build_reading_payload(history, hour))
            for hour in range(history.start, origins[1] + 1)
        )
        forecast = client.wait_for(
            f"fieldcast/plot/{task}", lambda message: message.json["origin"] == origin_time
        ).json
        assert forecast["model"] == run.manifest.id
        published = [forecast[band] for band in station.BANDS]
        tolerance = {"moisture": 1e-4, "irradiance": 1}[task]
        np.testing.assert_allclose(
            published, bands[1, :, : FORECAST_TASKS[task].horizon], atol=tolerance
        )
        daemon.kill()


def test_second_day_of_irradiance_trains_only_its_own_head():
    builder, starter = ModelBuilder("irradiance"), load_starter("irradiance")
    network = builder.build_network(starter.scalers, HyperParameters())
    network.core.set_weights(starter.weights)
    rows = builder.features.compute(make_incomplete_windows())
    before = network.predict(rows)[BANDS_OUTPUT]
    targets = np.where(np.arange(48) < 24, np.nan, np.zeros((len(rows), 48))).astype(np.float32)
    examples, config = Examples(rows, targets), FitConfig(epochs=1)
    fit_model(network.build_full_model(), compute_pinball_loss, examples, None, config, label=None)
    after = network.predict(rows)[BANDS_OUTPUT]
    np.testing.assert_array_equal(after[:, :, :24], before[:, :, :24])
    assert after[:, :, 24:].sum() < before[:, :, 24:].sum()
