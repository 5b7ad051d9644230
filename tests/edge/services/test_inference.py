import json
import threading

import pytest

from fieldcast_edge import runtime
from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.readings import Message
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.services import inference
from tests.support.task_samples import PLOT_RECORD


class BlockingHost:
    """A ServiceHost with a real model, whose inference blocks until `unblock` is set."""

    def __init__(self, model_path):
        self.config = Config()
        self.published = []
        self.unblock = threading.Event()
        self.tick_requests = threading.Semaphore(0)
        self._model = runtime.load(model_path)
        run_model = self._model.run

        def run_when_unblocked(features):
            assert self.unblock.wait(60)
            return run_model(features)

        self._model.run = run_when_unblocked

    def get_model(self, name, station):
        return self._model

    def request_tick(self):
        self.tick_requests.release()

    def publish(self, topic, payload, **options):
        self.published.append(json.loads(payload))


def make_input_message(record_id, retained=False):
    payload = json.dumps(PLOT_RECORD | {"id": record_id}).encode()
    return Message("fieldcast/north/table/input", payload, 1.8e9, retained)


def test_slow_model_does_not_block_and_full_queue_is_reported(table_files, monkeypatch):
    monkeypatch.setattr(inference, "MAX_QUEUED_INPUTS", 3)
    host = BlockingHost(table_files["tflite"])
    service = inference.InferenceService(host)
    for record_id in range(3):
        service.on_message(make_input_message(record_id))
    with pytest.raises(FieldcastError, match="busy"):
        service.on_message(make_input_message(3))
    assert [(answer["status"], answer["id"]) for answer in host.published] == [("error", 3)]

    host.unblock.set()
    assert all(host.tick_requests.acquire(timeout=60) for _ in range(3))
    service.on_message(make_input_message(4, retained=True))
    assert host.tick_requests.acquire(timeout=60)
    service.close()
    statuses = [(answer["id"], answer["status"]) for answer in host.published[1:]]
    assert statuses == [(0, "ok"), (1, "ok"), (2, "ok"), (4, "doubtful")]


def test_worker_thread_exists_only_between_first_input_and_close(table_files):
    host, initial_threads = BlockingHost(table_files["tflite"]), set(threading.enumerate())
    service = inference.InferenceService(host)
    service.on_tick(0)
    assert set(threading.enumerate()) <= initial_threads
    host.unblock.set()
    for record_id in range(50):
        service.on_message(make_input_message(record_id))
    service.close()
    assert set(threading.enumerate()) <= initial_threads
    assert [answer["id"] for answer in host.published] == list(range(50))
