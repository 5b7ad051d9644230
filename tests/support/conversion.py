"""Export in the test process, which avoids starting TensorFlow in a worker process."""

from fieldcast_export.converters.protocol import ConversionJob, ConvertedFile
from fieldcast_export.converters.worker import run_job


def convert_in_process(run_directory, mode=None, formats=("tflite", "onnx")):
    """Return the ConvertedFile for each of `formats`."""
    job = ConversionJob(
        run_directories=[str(run_directory)], formats=list(formats), quantization=mode
    )
    files = [event for event in run_job(job) if isinstance(event, ConvertedFile)]
    return dict(zip(formats, files, strict=True))


def export_in_process(run_directory, output_directory, mode=None, formats=("tflite", "onnx")):
    """Write the model files of a run, and return their paths by format."""
    output_directory.mkdir(exist_ok=True)
    paths = {}
    for model_format, file in convert_in_process(run_directory, mode, formats).items():
        paths[model_format] = output_directory / file.file_name
        paths[model_format].write_bytes(file.content)
    return paths
