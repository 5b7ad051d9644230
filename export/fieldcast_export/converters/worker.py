"""The worker process of an export: convert each run and verify it in the gateway's runtime.

The worker reads a ConversionJob from stdin and writes WorkerEvents to stdout. It never accesses
the output directory, so a crash cannot damage the files there.
"""

import os
import statistics
import sys
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import msgspec
from msgspec.structs import replace

from fieldcast_edge import runtime
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.flatbuffer import FlatbufferReader
from fieldcast_edge.runtime.manifest import MODEL_FORMAT_VERSION, Manifest, Quantization
from fieldcast_edge.runtime.validation import write_checksum
from fieldcast_export import verification
from fieldcast_export.converters.protocol import (
    ConversionJob,
    ConvertedFile,
    JobFailed,
    ModelFormat,
    StepStarted,
    WorkerEvent,
)
from fieldcast_export.network import Network
from fieldcast_export.run_directory import (
    TrainingRun,
    VerificationSamples,
    read_network,
    read_run,
    read_samples,
    summarize_error,
)

_DEFAULT_MODES: tuple[Quantization, ...] = ("dynamic", "float16", "float32")
_TFLITE_RUNTIME_VERSION = (2, 14)  # the final release, which 32-bit gateways use
_TIMING_REPEATS = 31


class FormatWriter(Protocol):
    """Converts one network to one file format."""

    def build_graph(self, mode: Quantization) -> Any:
        """Build the complete graph, with the core quantized in `mode`."""

    def serialize(self, graph: Any, manifest_json: bytes) -> bytes:
        """Return the file content for `graph` with the manifest embedded."""


class _VerificationError(Exception):
    """A file failed verification. A mode with higher precision may still pass."""


def run_job(job: ConversionJob) -> Iterator[WorkerEvent]:
    """Convert each run to each format, and yield progress events and the verified files.

    Raises:
        FieldcastError: A run is unreadable, or no permitted quantization mode passes.
    """
    for directory in map(Path, job.run_directories):
        yield StepStarted(f"reading {directory}")
        manifest = _embed_learning_curves(read_run(directory))
        samples, network = read_samples(directory, manifest), read_network(directory)
        for model_format in job.formats:
            file_name = f"{manifest.name}.{model_format}"
            yield StepStarted(f"converting {directory} to {file_name}")
            try:
                writer = _create_writer(model_format, network, manifest, samples)
                yield _select_quantization(writer, file_name, manifest, samples, job.quantization)
            except FieldcastError as error:
                raise FieldcastError(f"Cannot export {file_name}: {error}") from error


def _embed_learning_curves(run: TrainingRun) -> Manifest:
    """Return the run's manifest with its losses, so that `evaluate` can plot them from the file."""
    training = replace(
        run.manifest.training,
        training_losses=tuple(float(f"{loss:.4g}") for loss in run.curves.training),
        validation_losses=tuple(float(f"{loss:.4g}") for loss in run.curves.validation),
        best_epoch=run.curves.best_epoch,
    )
    return replace(run.manifest, format=MODEL_FORMAT_VERSION, training=training)


def _create_writer(
    model_format: ModelFormat, network: Network, manifest: Manifest, samples: VerificationSamples
) -> FormatWriter:
    """Create the writer for `model_format`, importing only that format's converter."""
    output_names = [output.name for output in manifest.outputs]
    if model_format == "onnx":
        from fieldcast_export.converters.onnx_writer import OnnxWriter

        return OnnxWriter(network, output_names, samples.calibration)
    from fieldcast_export.converters.tflite_writer import TfliteWriter

    return TfliteWriter(network, output_names, samples.calibration)


def _select_quantization(
    writer: FormatWriter,
    file_name: str,
    manifest: Manifest,
    samples: VerificationSamples,
    requested_mode: Quantization | None,
) -> ConvertedFile:
    """Convert in `requested_mode`, or else in the first default mode that passes verification."""
    notes: list[str] = []
    for mode in (requested_mode,) if requested_mode else _DEFAULT_MODES:
        try:
            converted = _convert_and_verify(
                writer, file_name, replace(manifest, quantization=mode), samples
            )
            if file_name.endswith(".tflite") and _requires_litert(converted.content):
                if not requested_mode:
                    raise _VerificationError("the file does not load in tflite-runtime 2.14")
                notes.append("Requires LiteRT: may not load in a 32-bit gateway's tflite-runtime.")
        except _VerificationError as error:
            if requested_mode:
                raise FieldcastError(
                    f"--quantize {mode} failed verification: {error}. "
                    "Omit --quantize to fall back to a mode that passes."
                ) from error
            notes.append(f"Fell back from {mode}: {error}.")
        else:
            return replace(converted, notes=notes)
    raise FieldcastError(
        f"no quantization mode passed verification. {' '.join(notes)} Retrain the model."
    )


def _convert_and_verify(
    writer: FormatWriter, file_name: str, manifest: Manifest, samples: VerificationSamples
) -> ConvertedFile:
    """Convert in `manifest.quantization` and compare the file with Keras on the held-out set."""
    graph = writer.build_graph(manifest.quantization)
    features = samples.held_out.features

    def serialize_and_load(manifest: Manifest) -> tuple[bytes, runtime.Model]:
        content = write_checksum(writer.serialize(graph, msgspec.json.encode(manifest)))
        if len(content) > runtime.MAX_MODEL_BYTES:
            raise FieldcastError(
                f"the file exceeds {runtime.MAX_MODEL_BYTES >> 20} MiB. Train a smaller model."
            )
        try:
            return content, runtime.load_from_bytes(content, file_name)
        except FieldcastError as error:
            cause = summarize_error(error.__cause__ or error)
            raise _VerificationError(f"the file does not load ({cause})") from error

    _, model = serialize_and_load(manifest)
    try:
        file_outputs = model.run(features)
    except RuntimeError as error:
        raise _VerificationError(f"inference failed ({summarize_error(error)})") from error
    comparisons = verification.compare_with_keras(manifest, samples, file_outputs)
    if failures := [comparison for comparison in comparisons if not comparison.passed]:
        scores = ", ".join(f'"{failure.output}" has {failure}' for failure in failures)
        raise _VerificationError(f"compared with Keras, {scores}")

    manifest = replace(manifest, check=verification.build_check(samples, file_outputs))
    if file_name.endswith(".onnx"):
        _, batched_model = serialize_and_load(replace(manifest, batchable=True))
        batchable = verification.is_batch_invariant(batched_model, features, file_outputs)
        manifest = replace(manifest, batchable=batchable)
    content, model = serialize_and_load(manifest)
    model.verify()
    durations = timeit.repeat(lambda: model.run(features[:1]), number=1, repeat=_TIMING_REPEATS)
    return ConvertedFile(
        file_name=file_name,
        content=content,
        mode=manifest.quantization,
        comparisons=comparisons,
        seconds_per_call=statistics.median(durations),
    )


def _requires_litert(content: bytes) -> bool:
    """Return whether a .tflite file uses operators that tflite-runtime does not have."""
    min_version = FlatbufferReader(content).get_metadata("min_runtime_version") or b"0"
    return tuple(map(int, min_version.split(b".")[:2])) > _TFLITE_RUNTIME_VERSION


def main() -> None:
    """Run the job on stdin and exit."""
    # The converters print to file descriptor 1 from C++, so events use a duplicate of it and
    # descriptor 1 is redirected to stderr.
    with os.fdopen(os.dup(1), "wb") as event_stream:
        os.dup2(2, 1)

        def send_event(event: WorkerEvent) -> None:
            event_stream.write(msgspec.json.encode(event) + b"\n")
            event_stream.flush()

        try:
            for event in run_job(msgspec.json.decode(sys.stdin.buffer.read(), type=ConversionJob)):
                send_event(event)
        except FieldcastError as error:
            send_event(JobFailed(str(error)))
    os._exit(0)  # skips TensorFlow's shutdown, which takes about a second


if __name__ == "__main__":
    main()
