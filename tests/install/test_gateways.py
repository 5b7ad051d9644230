"""The real daemon on exported files, on the processors and Pythons that gateways have."""

import sys
from pathlib import Path

import numpy as np
import pytest

from fieldcast_edge.core.tasks import FORECAST_TASKS
from tests.install import emulation
from tests.install.emulation import run_command, run_uv
from tests.support import station

CHECKOUT = Path(__file__).parents[2]
# Runtimes round the activations of a quantized model differently. Both are far below a sensor's
# own error.
TOLERANCE = {"moisture": 0.002, "irradiance": 15.0}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return station.train_and_export(tmp_path_factory.mktemp("trained"))


@pytest.fixture(scope="module")
def arm64(tmp_path_factory):
    """An emulated arm64 Python with the libraries of the arm64 bundle."""
    directory = tmp_path_factory.mktemp("arm64")
    bundle = directory / "bundle.tar.gz"
    run_command(
        sys.executable, CHECKOUT / "deploy/bundle.py", "--release=trixie", "--onnx", "-o", bundle
    )
    run_command("tar", "-xf", bundle, "-C", directory)
    assert list(directory.glob("fieldcast-bundle/packages/trixie-arm64/mosquitto_*_arm64.deb"))
    return emulation.prepare_arm64_python(
        directory, directory / "fieldcast-bundle/libraries/trixie-arm64"
    )


@pytest.fixture
def armv7l(tmp_path, wheel):
    return emulation.prepare_armv7l_python(tmp_path, wheel)


@pytest.fixture
def python311(tmp_path, wheel):
    """Debian 12's Python and NumPy version, with tflite-runtime instead of LiteRT."""
    run_uv("venv", "--no-project", "--python=/usr/bin/python3.11", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    libraries = ["numpy==1.24.*", "msgspec", "paho-mqtt", "tflite-runtime==2.14.0"]
    run_uv("pip", "install", "--no-config", "--no-deps", f"--python={python}", wheel, *libraries)
    return [python]


@pytest.mark.parametrize(
    ("python", "runtime", "suffix"),
    [
        ("python311", "tflite-runtime", "tflite"),
        ("arm64", "litert", "tflite"),
        ("arm64", "onnxruntime", "onnx"),
        ("armv7l", "tflite-runtime", "tflite"),
    ],
)
def test_gateway_forecasts_equal_desktop_predictions(
    request, mosquitto, client, start_daemon, models, tmp_path, python, runtime, suffix
):
    history = station.slice_history("2016-04-20", 30)
    daemon = start_daemon(
        mosquitto,
        config=station.make_site_config(history),
        models=models,
        runtime=runtime,
        python=request.getfixturevalue(python),
    )
    origins = range(history.end - 24, history.end)
    published = station.predict_with_daemon(client, history, origins)
    assert daemon.stop() == 0
    for task in FORECAST_TASKS:
        expected = station.predict_with_cli(models / f"{task}.{suffix}", history, origins, tmp_path)
        difference = np.abs(published[task] - expected).max()
        print(f"{python}, {runtime}, {task}: differs by at most {difference:.4g}")
        assert difference <= TOLERANCE[task]
