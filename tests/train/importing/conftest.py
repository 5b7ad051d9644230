import pytest

from fieldcast_export import exporting
from fieldcast_export.converters.protocol import ConvertedFile
from fieldcast_export.converters.worker import run_job


@pytest.fixture(scope="module")
def export_without_worker():
    """Run conversion jobs in the test process, which saves starting TensorFlow for each."""

    def run_in_process(job, on_step):
        return [event for event in run_job(job) if isinstance(event, ConvertedFile)]

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(exporting, "_run_worker", run_in_process)
        yield
