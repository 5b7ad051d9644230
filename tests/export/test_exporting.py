import signal
import subprocess
import sys

import psutil
import pytest
from typer.testing import CliRunner

from fieldcast_edge import runtime
from fieldcast_edge.errors import FieldcastError
from fieldcast_export.exporting import export
from fieldcast_train.cli.app import build_app


@pytest.fixture
def output_directory(tmp_path):
    """A directory with a previously exported file."""
    directory = tmp_path / "models"
    directory.mkdir()
    (directory / "mixed.tflite").write_bytes(b"in use")
    return directory


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_command_writes_both_formats_falls_back_and_warns(
    mixed_run, unscaled_run, output_directory
):
    arguments = ["export", str(mixed_run), str(unscaled_run), "-o", output_directory]
    result = CliRunner().invoke(build_app(), arguments)

    assert result.exit_code == 0, result.exception
    modes = {
        path.name: runtime.load(path).manifest.quantization for path in output_directory.iterdir()
    }
    assert modes == {
        "mixed.tflite": "dynamic",
        "mixed.onnx": "dynamic",
        "unscaled.tflite": "float16",
        "unscaled.onnx": "float16",
    }
    for text in ("mixed.tflite", "kB", "ms per call", "MSE", "accuracy"):
        assert text in result.stdout.splitlines()[0]
    assert result.stdout.count("Fell back from dynamic") == 2
    assert result.stderr.count("warning") == 1
    assert "unscaled is worse than persistence" in result.stderr


def test_no_file_is_replaced_if_one_fails(mixed_run, unscaled_run, output_directory):
    with pytest.raises(FieldcastError, match=r"failed verification.*No file was replaced"):
        export([mixed_run, unscaled_run], output_directory, "dynamic", ["tflite"])
    assert read_files(output_directory) == {"mixed.tflite": b"in use"}


def test_worker_crash_is_reported_with_its_step(mixed_run, output_directory):
    def kill_worker(step):
        [worker] = [
            process
            for process in psutil.Process().children()
            if "fieldcast_export.converters.worker" in process.cmdline()
        ]
        assert worker.environ()["CUDA_VISIBLE_DEVICES"] == "-1"
        worker.send_signal(signal.SIGKILL)

    with pytest.raises(FieldcastError, match=r"crashed while starting TensorFlow \(signal 9\)"):
        export([mixed_run], output_directory, on_step=kill_worker)
    assert read_files(output_directory) == {"mixed.tflite": b"in use"}


KILL_DURING_WRITE = """
import os, sys
from fieldcast_export import exporting

file = exporting.ConvertedFile(
    file_name="mixed.tflite", content=b"new", mode="float32", comparisons=[], seconds_per_call=0
)
exporting._run_worker = lambda job, on_step: [file]
os.fsync = lambda descriptor: os.kill(os.getpid(), 9)
exporting.export([sys.argv[1]], sys.argv[2])
"""


def test_kill_during_write_keeps_previous_files(mixed_run, output_directory):
    process = subprocess.run([sys.executable, "-c", KILL_DURING_WRITE, mixed_run, output_directory])
    assert process.returncode == -signal.SIGKILL
    assert [path.read_bytes() for path in output_directory.glob("*.tflite")] == [b"in use"]


def test_runs_with_the_same_name_are_rejected(mixed_run, output_directory):
    with pytest.raises(FieldcastError, match=r"both be written as mixed\.tflite"):
        export([mixed_run, mixed_run], output_directory)


def test_directory_without_a_run_is_rejected(output_directory):
    with pytest.raises(FieldcastError, match="models: not a run directory"):
        export([output_directory], output_directory)
