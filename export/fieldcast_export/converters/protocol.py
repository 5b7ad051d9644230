"""The JSON Lines messages between `export` and its worker process."""

from typing import Literal

from msgspec import Struct

from fieldcast_edge.runtime.manifest import Quantization
from fieldcast_export.verification import ScoreComparison

ModelFormat = Literal["tflite", "onnx"]


class ConversionJob(Struct, frozen=True, kw_only=True):
    """The worker's input. A `quantization` of None selects the first mode that passes."""

    run_directories: list[str]
    formats: list[ModelFormat]
    quantization: Quantization | None


class StepStarted(Struct, frozen=True, tag=True):
    """A progress event. If the worker crashes, the error message names the last step."""

    step: str


class ConvertedFile(Struct, frozen=True, kw_only=True, tag=True):
    """A verified model file that has not been written to disk yet."""

    file_name: str
    content: bytes
    mode: Quantization
    comparisons: list[ScoreComparison]
    seconds_per_call: float
    notes: list[str] = []


class JobFailed(Struct, frozen=True, tag=True):
    """The last event of a job that raised FieldcastError."""

    message: str


WorkerEvent = StepStarted | ConvertedFile | JobFailed
