"""Runs table, yield and image models on `<prefix>/<station>/<model>/input` messages.

A table model whose inputs are all measured quantities also runs on each reading.

Inference runs on a worker thread, so that it never delays a forecast. The thread is started, and
the preprocessing code imported, on the first input.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from queue import Queue
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from fieldcast_edge.core.readings import Message, Reading
from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.core.topics import ANY
from fieldcast_edge.core.util.names import NAME_RULE, is_valid_name
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.services.base import Service, ServiceHost

if TYPE_CHECKING:
    from fieldcast_edge.answers.predictor import Answer, Answerer
    from fieldcast_edge.runtime import Model

log = logging.getLogger(__name__)

MAX_QUEUED_INPUTS = 2000
MAX_QUEUED_BYTES = 24 * 2**20

_MAX_CACHED_ANSWERERS = 16
_OUTPUT_QUEUE_SECONDS = 600  # how long an output waits for an offline broker


class _Job(NamedTuple):
    station: str
    model_name: str
    model: "Model"
    message: Message


class _Result(NamedTuple):
    station: str
    model_name: str
    input_size: int
    answer: "Answer"


class InferenceService(Service):
    """Publishes one message on `.../output` for each input, in order, including on an error."""

    def __init__(self, host: ServiceHost) -> None:
        super().__init__(host)
        self._topics = host.config.gateway.topics
        self._jobs: Queue[_Job | None] = Queue()  # None stops the worker
        self._results: deque[_Result] = deque()
        self._worker: threading.Thread | None = None
        self._is_closing = False
        self._queued_count = self._queued_bytes = 0  # accessed by the daemon's thread only
        self._now = 0.0

    def get_topic_filters(self) -> list[str]:
        """Return the input filters for all models of the stations that this gateway serves."""
        stations = self.host.config.gateway.only or [ANY]
        return [self._topics.format_model_input_topic(station, ANY) for station in stations]

    def on_message(self, message: Message) -> None:
        """Queue an input. If it cannot be queued, publish an error and raise FieldcastError."""
        _, station, model_name, _ = message.topic.rsplit("/", 3)
        if not (is_valid_name(station) and is_valid_name(model_name)):
            raise FieldcastError(f"the names of a station and a model must be {NAME_RULE}")
        self.on_tick(message.received_time)
        model, size = self.host.get_model(model_name, station), len(message.payload)
        if model is None:
            reason = (
                f'no model named "{model_name}" is installed: add it with `fieldcast-edge install`'
            )
        elif size > MAX_QUEUED_BYTES:
            reason = f"the message is too large, at {size:,} bytes"
        elif (
            self._queued_count >= MAX_QUEUED_INPUTS or self._queued_bytes + size > MAX_QUEUED_BYTES
        ):
            reason = "the gateway is busy with earlier inputs: send this one again later"
        else:
            self._enqueue_job(_Job(station, model_name, model, message))
            return
        self._publish_answer(station, model_name, _create_error_answer(reason, message))
        raise FieldcastError(reason)

    def on_readings(self, readings: Sequence[Reading], now: float) -> None:
        """Queue each reading for the table models that it is an input of.

        The output's `id` is the reading's time. Readings are skipped while the queue is full.
        """
        from fieldcast_edge.answers.station_inputs import build_record, get_input_quantities

        self.on_tick(now)
        for reading in readings:
            station = reading.station
            for model in self.host.list_models(station):
                quantities = get_input_quantities(model.manifest)
                if quantities is None or self._queued_count >= MAX_QUEUED_INPUTS:
                    continue
                record = build_record(reading, quantities, partial(self.host.get_history, station))
                if record is not None:
                    payload = msgspec.json.encode({**record, "id": format_timestamp(reading.time)})
                    name = model.manifest.name
                    message = Message(
                        self._topics.format_model_input_topic(station, name), payload, now
                    )
                    self._enqueue_job(_Job(station, name, model, message))

    def on_tick(self, now: float) -> None:
        """Publish the results that the worker has finished."""
        self._now = now
        while self._results:
            result = self._results.popleft()
            self._queued_count -= 1
            self._queued_bytes -= result.input_size
            self._publish_answer(result.station, result.model_name, result.answer)

    def wait_until_idle(self) -> None:
        """Block until the worker has processed every queued input."""
        self._jobs.join()

    def close(self) -> None:
        """Finish the current input, and publish an error for each queued one.

        Joining the worker keeps it from sharing a model with its successor after a reload.
        """
        if self._worker is not None:
            self._is_closing = True
            self._jobs.put(None)
            self._worker.join()
            self.on_tick(self._now)

    def _enqueue_job(self, job: _Job) -> None:
        self._queued_count += 1
        self._queued_bytes += len(job.message.payload)
        self._jobs.put(job)
        if self._worker is None:
            self._worker = threading.Thread(target=self._run_worker, name="inference", daemon=True)
            self._worker.start()

    def _publish_answer(self, station: str, model_name: str, answer: "Answer") -> None:
        issued = format_timestamp(self._now)
        self.host.publish(
            self._topics.format_model_output_topic(station, model_name),
            msgspec.json.encode(msgspec.structs.replace(answer, station=station, issued=issued)),
            expires=self._now + _OUTPUT_QUEUE_SECONDS,
        )

    def _run_worker(self) -> None:
        from fieldcast_edge.answers import Answerer

        get_answerer = lru_cache(_MAX_CACHED_ANSWERERS)(Answerer)
        while job := self._jobs.get():
            try:
                answer = self._run_job(job, get_answerer)
            except FieldcastError as error:
                answer = _create_error_answer(str(error), job.message)
            except Exception as error:  # from a decoder or runtime; it must not end the thread
                log.exception("%s failed on an input from %s", job.model_name, job.station)
                reason = f"the model failed on this input ({type(error).__name__})"
                answer = _create_error_answer(reason, job.message)
            input_size = len(job.message.payload)
            self._results.append(_Result(job.station, job.model_name, input_size, answer))
            del job  # frees a large image while the worker waits for the next input
            self.host.request_tick()
            self._jobs.task_done()

    def _run_job(self, job: _Job, get_answerer: "Callable[[Model], Answerer]") -> "Answer":
        if self._is_closing:
            raise FieldcastError("the gateway is stopping or reloading: send this again")
        answer = get_answerer(job.model).answer(job.message.payload)
        if job.message.retained and answer.status != "error":
            warning = "the input was retained, so may be old"
            reason = f"{answer.reason}; {warning}" if answer.reason else warning
            return msgspec.structs.replace(answer, status="doubtful", reason=reason)
        return answer


def _create_error_answer(reason: str, message: Message) -> "Answer":
    from fieldcast_edge.answers.predictor import make_error_answer

    return make_error_answer(reason, message.payload)
