import joblib
import keras
import numpy as np
import pandas as pd
import pvlib
import pytest
from keras import layers
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.preprocessing import MinMaxScaler
from typer.testing import CliRunner

from fieldcast_edge import runtime
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.forecaster.imported import ImportedModel
from fieldcast_edge.gateway.model_registry import install_model, roll_back_model
from fieldcast_train.cli.app import build_app
from fieldcast_train.evaluating import evaluate
from fieldcast_train.files import read
from fieldcast_train.importing.exporting import export_keras
from tests.edge.daemon.helpers import (
    ADVICE_TOPIC,
    HOUR,
    MOISTURE_TOPIC,
    SITE_CONFIG,
    START_TIME,
    ZONE_CONFIG,
    get_payloads,
    send_reading,
    start_replay,
)

pytestmark = pytest.mark.usefixtures("export_without_worker")

PVGIS_HEADER = """Latitude (decimal degrees):\t45.000
Longitude (decimal degrees):\t8.000
Elevation (m):\t250
Radiation database:\tPVGIS-SARAH2


Slope: 0 deg.
Azimuth: 0 deg.
"""
PVGIS_INPUTS = ["G(i)", "H_sun", "T2m"]


def write_pvgis_file(path, day_count=24):
    """Write synthetic weather in the layout of a PVGIS hourly export, and return its rows."""
    times = pd.date_range("2020-05-01 00:10", periods=24 * day_count, freq="h", tz="UTC")
    elevation = pvlib.solarposition.get_solarposition(times, 45, 8)["elevation"].clip(0).to_numpy()
    rng = np.random.default_rng(0)
    irradiance = 1000 * np.sin(np.radians(elevation)) * rng.uniform(0.4, 1, day_count).repeat(24)
    temperature = 12 + irradiance / 80 + rng.normal(0, 1, len(times))
    rows = pd.DataFrame({"G(i)": irradiance, "H_sun": elevation, "T2m": temperature}).round(2)
    table = rows.assign(Int=0.0).set_index(times.strftime("%Y%m%d:%H%M").rename("time"))
    path.write_text(PVGIS_HEADER + table.to_csv())
    return rows


@pytest.fixture(scope="module")
def lstm(tmp_path_factory):
    """Export a stacked LSTM from 240 hours to 24. Return its directory and its Keras pipeline."""
    directory = tmp_path_factory.mktemp("lstm")
    rows = write_pvgis_file(directory / "pvgis.csv")
    scaler, target_scaler = MinMaxScaler().fit(rows), MinMaxScaler().fit(rows[["G(i)"]])
    periods = sliding_window_view(scaler.transform(rows), 264, axis=0).transpose(0, 2, 1)
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((240, 3)),
            layers.LSTM(8, return_sequences=True),
            layers.LSTM(8),
            layers.Dense(24),
        ]
    )
    model.compile(keras.optimizers.Adam(0.03), "mse")
    model.fit(periods[:, :240], periods[:, 240:, 0], epochs=3, verbose=0)
    model.save(directory / "lstm.h5")
    joblib.dump(scaler, directory / "x.joblib")
    joblib.dump(target_scaler, directory / "y.joblib")
    arguments = [
        "export",
        directory / "lstm.h5",
        "--task",
        "irradiance",
        "-o",
        directory / "models",
    ]
    arguments += ["--scaler", directory / "x.joblib", "--target-scaler", directory / "y.joblib"]
    arguments += ["--data", directory / "pvgis.csv", "--quantize", "float32"]
    result = CliRunner().invoke(build_app(), list(map(str, arguments)))
    assert result.exit_code == 0, result.exception

    def predict_with_keras(window):
        scaled = scaler.transform(pd.DataFrame(window, columns=PVGIS_INPUTS))
        return target_scaler.inverse_transform(np.transpose(model(scaled[None])))[:, 0].clip(0)

    return directory, predict_with_keras


@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_lstm_median_matches_keras(lstm, suffix):
    directory, predict_with_keras = lstm
    [history] = read(directory / "pvgis.csv")
    forecaster = Forecaster(runtime.load(directory / f"models/irradiance.{suffix}"))
    origin = history.start + 300
    [(low, median, high)] = forecaster.predict(history.windows(np.array([origin])))

    values = history.get_range(origin - 239, origin + 1)
    midpoints = pd.to_datetime(
        (np.arange(origin - 239, origin + 1) - 0.5) * HOUR, unit="s", utc=True
    )
    elevation = pvlib.solarposition.get_solarposition(midpoints, 45, 8)["elevation"].clip(0)
    window = np.transpose(
        [values[Quantity.IRRADIANCE], elevation, values[Quantity.AIR_TEMPERATURE]]
    )
    np.testing.assert_allclose(median, predict_with_keras(window), atol=1)
    assert (low <= median).all()
    assert (median < high).any()


def test_lstm_can_be_evaluated_installed_and_rolled_back(lstm, tmp_path):
    directory, _ = lstm
    path = directory / "models/irradiance.onnx"
    scores = evaluate(path, directory / "pvgis.csv", tmp_path / "report.html", since="2020-05-21")
    assert 0.5 < scores["coverage"].iloc[0] < 0.95
    assert install_model(path, tmp_path / "models").manifest.window == 240
    assert roll_back_model("irradiance", tmp_path / "models") is None


@pytest.mark.parametrize(
    ("gap", "expected_hours", "note"),
    [
        (slice(0), 24, None),
        (slice(-100, -98), 24, None),
        (slice(-1, None), 23, "hours 24 to 24 are from the default model"),
        (slice(-100, -97), 0, "air_temperature is missing in 3 of the last 240 hours"),
        (slice(-200), 0, "air_temperature is missing in 40 of the last 240 hours"),
        (slice(-3, None), 0, "there is no recent air_temperature"),
    ],
)
def test_default_bands_remain_where_the_window_is_unusable(lstm, gap, expected_hours, note):
    directory, _ = lstm
    [history] = read(directory / "pvgis.csv")
    windows = history.windows(np.array([history.start + 300]))
    windows.values.setflags(write=True)
    windows.values[0, Quantity.AIR_TEMPERATURE, gap] = np.nan
    bands = np.full((1, 3, 24), -1, np.float32)
    model = ImportedModel(runtime.load(directory / "models/irradiance.tflite"))
    [coverage] = model.overwrite_bands(windows, bands)
    assert coverage.hours == (bands[0, 1] >= 0).sum() == expected_hours
    assert coverage.note is None if note is None else note in coverage.note


def build_drying_model():
    """Return a model from 12 hours to 6, which predicts a decline of 1% per hour."""
    model = keras.Sequential([keras.Input((12, 1)), layers.Flatten(), layers.Dense(6)])
    model.set_weights([np.outer(np.arange(12) == 11, np.ones(6)), -np.arange(1.0, 7)])
    return model


MOISTURE_ROWS = pd.DataFrame(
    {"soil_moisture": (0.28 + 0.03 * np.sin(np.arange(300) / 20)).round(4)},
    pd.date_range("2026-06-01", periods=300, freq="h", tz="UTC", name="time"),
)


def test_output_in_another_unit_is_rejected(tmp_path):
    model = build_drying_model()
    model.set_weights([np.zeros((12, 6)), np.full(6, 28.0)])
    with pytest.raises(FieldcastError, match="--model-unit soil_moisture=UNIT"):
        export_keras(model, MOISTURE_ROWS, tmp_path, task="moisture")


def test_gateway_publishes_the_imported_model_and_advises_from_the_default(tmp_path):
    [result] = export_keras(
        build_drying_model(),
        MOISTURE_ROWS,
        tmp_path,
        task="moisture",
        model_units={"soil_moisture": "%"},
        formats=["tflite"],
    )
    assert "worse than persistence on --data" in result.warnings[0]

    def run_gateway(config):
        with start_replay(config) as replay:
            messages = [
                message
                for hour in range(1, 27)
                for message in send_reading(
                    replay, START_TIME + hour * HOUR, soil_moisture=0.2526 - hour / 10_000
                )
            ]
            messages += replay.advance_to(START_TIME + 26 * HOUR + 120)
        return get_payloads(messages, MOISTURE_TOPIC), get_payloads(messages, ADVICE_TOPIC)

    forecasts, advice = run_gateway(f'{ZONE_CONFIG}[gateway]\nmodels = "{tmp_path}"\n')
    default_forecasts, default_advice = run_gateway(ZONE_CONFIG)
    assert "the default model stands in" in forecasts[3]["reason"]
    assert forecasts[3]["p50"] == default_forecasts[3]["p50"]
    assert forecasts[-1]["model"] == runtime.load(result.path).manifest.id
    assert forecasts[-1]["p50"][:6] == pytest.approx(0.25 - np.arange(1, 7) / 100, abs=2e-4)
    assert forecasts[-1]["p50"][6:] == default_forecasts[-1]["p50"][6:]
    assert "hours 7 to 72 are from the default model" in forecasts[-1]["reason"]
    assert advice[-1] == default_advice[-1]


def test_imported_model_that_loses_to_persistence_falls_back(tmp_path):
    export_keras(
        build_drying_model(),
        MOISTURE_ROWS,
        tmp_path,
        task="moisture",
        model_units={"soil_moisture": "%"},
        formats=["tflite"],
    )
    with start_replay(f'{SITE_CONFIG}[gateway]\nmodels = "{tmp_path}"\n') as replay:
        for hour in range(1, 21 * 24):
            moisture = round(0.25 + 0.004 * np.sin(hour / 9), 4)
            messages = send_reading(replay, START_TIME + hour * HOUR, soil_moisture=moisture)
    [forecast] = get_payloads(messages, MOISTURE_TOPIC)
    assert forecast["status"] == "fallback"
    assert forecast["p50"][5] == pytest.approx(moisture, abs=0.002)
