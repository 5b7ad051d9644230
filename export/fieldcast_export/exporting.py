"""Export run directories as model files for a gateway."""

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

import msgspec
from msgspec import Struct

from fieldcast_edge.core.tasks import FORECAST_TASKS, MOISTURE
from fieldcast_edge.core.util.atomic_write import write_files_atomically
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.forecaster.imported import IMPORTED_KIND
from fieldcast_edge.runtime.manifest import Manifest, Quantization
from fieldcast_export.converters.protocol import (
    ConversionJob,
    ConvertedFile,
    JobFailed,
    ModelFormat,
    StepStarted,
    WorkerEvent,
)
from fieldcast_export.run_directory import read_run
from fieldcast_export.verification import ScoreComparison

_WORKER_MODULE = "fieldcast_export.converters.worker"
_WORKER_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "-1",  # with a visible GPU, an LSTM is traced to a cuDNN operator
    "KERAS_BACKEND": "tensorflow",
    "ORT_DISABLE_TELEMETRY": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
}
_NOTHING_REPLACED = "No file was replaced."


class ExportResult(Struct, frozen=True, kw_only=True):
    """A model file that was verified and written.

    Attributes:
        size: File size in bytes.
        errors: The held-out score of each output, compared with the Keras model's.
        seconds_per_call: Median inference time for one row on this machine.
        notes: Why a quantization mode was skipped, which runtime the file requires, or why a
            score differs from the one that training reported.
        warnings: Reasons not to deploy the model.
    """

    path: Path
    mode: Quantization
    size: int
    errors: list[ScoreComparison]
    seconds_per_call: float
    notes: list[str]
    warnings: list[str]


def export(
    runs: Sequence[Path | str],
    folder: Path | str,
    quantize: Quantization | None = None,
    formats: Sequence[ModelFormat] = ("tflite", "onnx"),
    on_step: Callable[[str], object] = lambda step: None,
) -> list[ExportResult]:
    """Write each run to `folder` as <name>.tflite and <name>.onnx.

    Each file is run in the gateway's runtime on the run's held-out inputs. It passes if its error
    is at most 1% above the Keras model's, or its accuracy at most 0.2 points below.

    Args:
        runs: Run directories written by training.
        folder: Output directory. It is created if necessary.
        quantize: The required mode. By default, the first of dynamic, float16 and float32 that
            passes is used.
        formats: The file formats to write.
        on_step: Called with a description of each step when it starts.

    Raises:
        FieldcastError: A run is unreadable or a file does not pass. No file is replaced.
    """
    if quantize not in (None, *get_args(Quantization)):
        modes = ", ".join(get_args(Quantization))
        raise FieldcastError(f"quantize={quantize!r} is not a quantization mode. Use {modes}.")
    if not formats or not set(formats) <= set(get_args(ModelFormat)):
        raise FieldcastError(f'formats={formats!r} must list "tflite", "onnx" or both.')
    manifests = _read_manifests([Path(run) for run in runs])
    output_directory = Path(folder)
    if output_directory.exists() and not output_directory.is_dir():
        raise FieldcastError(f"--output {output_directory} is a file. Pass a directory.")

    job = ConversionJob(
        run_directories=[str(run) for run in runs],
        formats=list(dict.fromkeys(formats)),
        quantization=quantize,
    )
    files = _run_worker(job, on_step)
    write_files_atomically({output_directory / file.file_name: file.content for file in files})
    return [
        ExportResult(
            path=output_directory / file.file_name,
            mode=file.mode,
            size=len(file.content),
            errors=file.comparisons,
            seconds_per_call=file.seconds_per_call,
            notes=[*file.notes, *_explain_score_differences(manifest, file.comparisons)],
            warnings=_collect_warnings(manifest),
        )
        for file in files
        for manifest in [manifests[Path(file.file_name).stem]]
    ]


def _read_manifests(run_directories: list[Path]) -> dict[str, Manifest]:
    """Return each run's manifest by model name, and reject runs whose file names collide."""
    manifests: dict[str, Manifest] = {}
    directories_by_name: dict[str, Path] = {}
    for directory in run_directories:
        manifest = read_run(directory).manifest
        name = manifest.name.casefold()  # some file systems are case-insensitive
        if name in directories_by_name:
            raise FieldcastError(
                f"{directories_by_name[name]} and {directory} would both be written as "
                f"{manifest.name}.tflite. Export them to different directories."
            )
        directories_by_name[name] = directory
        manifests[manifest.name] = manifest
    return manifests


def _explain_score_differences(manifest: Manifest, comparisons: list[ScoreComparison]) -> list[str]:
    """Return a note for each Keras score that differs from the one in the training report."""
    if manifest.training.network == IMPORTED_KIND:
        return []
    if manifest.task in FORECAST_TASKS:
        cause = "the model was then refitted with those days, and is verified on another sample"
        if manifest.task == MOISTURE.name:
            cause += ", half of it with the future rain known"
    elif manifest.task == "yield":
        cause = "--all-years then refitted the model with the test years"
    else:
        cause = "export verifies on a sample of at most 4,096 rows"
    return [
        f"This {score.metric} only verifies the conversion. Training reported {score.value:.4g} on "
        f"held-out data; {cause}."
        for comparison in comparisons
        for score in manifest.scores
        if score.metric == comparison.metric
        and score.output in ("", comparison.output)
        and not math.isclose(score.value, comparison.keras, rel_tol=1e-3)
    ]


def _collect_warnings(manifest: Manifest) -> list[str]:
    """Return a warning if the model's primary score is worse than the persistence baseline's."""
    if not manifest.scores:
        return []
    score = manifest.scores[0]
    baseline = score.baselines.get("persistence")
    if baseline is None or score.value <= baseline:
        return []
    scored_data = "--data" if manifest.feature_kind == IMPORTED_KIND else "held-out data"
    return [
        f"{manifest.name} is worse than persistence on {scored_data} ({score.metric} "
        f"{score.value:.4g} against {baseline:.4g}), so it is not worth deploying. "
        "Check the data with `fieldcast inspect`, or train on a longer history."
    ]


def _run_worker(job: ConversionJob, on_step: Callable[[str], object]) -> list[ConvertedFile]:
    """Run `job` in a child process, because converters can segfault and must not see a GPU."""
    files, step = [], "starting TensorFlow"
    with (
        tempfile.TemporaryFile() as stderr_file,
        subprocess.Popen(
            [sys.executable, "-P", "-m", _WORKER_MODULE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr_file,
            env=os.environ | _WORKER_ENVIRONMENT,
        ) as worker,
    ):
        assert worker.stdin is not None and worker.stdout is not None  # noqa: PT018
        try:
            with worker.stdin:
                worker.stdin.write(msgspec.json.encode(job))
            on_step(step)
            for line in worker.stdout:
                if not line.endswith(b"\n"):
                    break  # the worker crashed while writing this event
                match msgspec.json.decode(line, type=WorkerEvent):
                    case StepStarted(step):
                        on_step(step)
                    case JobFailed(message):
                        raise FieldcastError(f"{message} {_NOTHING_REPLACED}")
                    case ConvertedFile() as file:
                        files.append(file)
            exit_status = worker.wait()
        finally:
            worker.kill()
        if exit_status:
            stderr_file.seek(0)
            cause = _describe_crash(exit_status, stderr_file.read())
            raise FieldcastError(
                f"The converter crashed while {step} ({cause}). {_NOTHING_REPLACED} "
                "Try again, or pass --quantize float32."
            )
    return files


def _describe_crash(exit_status: int, stderr: bytes) -> str:
    """Return the fatal signal, the last exception in `stderr`, or else the exit status."""
    if exit_status < 0:
        return f"signal {-exit_status}"
    lines = stderr.decode(errors="replace").splitlines()
    exception_lines = [line for line in lines if line.partition(":")[0].endswith("Error")]
    return exception_lines[-1][:300] if exception_lines else f"exit status {exit_status}"
