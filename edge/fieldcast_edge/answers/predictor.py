"""Prediction for a single record or image."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from fieldcast_edge.answers.image import ImageEncoder
from fieldcast_edge.answers.preprocessing import load_task_encoder
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.core.util.payloads import PayloadError, parse_json_object
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime import Model


class Answer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The payload on `<prefix>/<station>/<model>/output`.

    With the `status` "doubtful" it has a prediction and a `reason`, and with "error" only a
    `reason`. `id` repeats the input record's "id", so that a client can match outputs to inputs.
    `prediction` has a number or the most probable class for each target. `probabilities` has the
    probability of each class, for each classification target.
    """

    station: str = ""
    issued: str = ""
    model: str = ""
    id: str | int | None = None
    status: Literal["ok", "doubtful", "error"]
    reason: str = ""
    prediction: dict[str, float | str] = {}
    probabilities: dict[str, dict[str, float]] = {}


class Answerer:
    """Encodes an input, runs a table, yield or image model on it, and decodes the outputs.

    It is not thread-safe.
    """

    def __init__(self, model: Model) -> None:
        """Load the model's encoder. Raises FieldcastError if `model` is a forecaster."""
        self.model = model
        self._encoder = load_task_encoder(model.manifest)

    def answer(self, question: bytes | Mapping[str, Any]) -> Answer:
        """Predict for one input. Invalid input returns the status "error" instead of raising.

        Args:
            question: For an image model, the content of a JPEG or PNG file. Otherwise a record, as
                a mapping or as JSON.
        """
        model_id, request_id, warnings = self.model.manifest.id, None, []
        try:
            if isinstance(self._encoder, ImageEncoder):
                if not isinstance(question, bytes):
                    raise FieldcastError("this model takes the bytes of a JPEG or PNG")
                features = self._encoder.decode_pixels(question)[None].astype(np.float32)
            else:
                record = parse_json_object(question) if isinstance(question, bytes) else question
                request_id = _get_request_id(record)
                features, diagnostics = self._encoder.encode_record(record)
                if diagnostics.errors:
                    raise FieldcastError(diagnostics.errors[0])
                warnings = diagnostics.warnings[0]
            prediction, probabilities = self._decode_outputs(self.model.run(features))
        except (FieldcastError, PayloadError) as error:
            return Answer(model=model_id, id=request_id, status="error", reason=str(error))
        return Answer(
            model=model_id,
            id=request_id,
            status="doubtful" if warnings else "ok",
            reason="; ".join(warnings),
            prediction=prediction,
            probabilities=probabilities,
        )

    def _decode_outputs(
        self, outputs: dict[str, Floats]
    ) -> tuple[dict[str, float | str], dict[str, dict[str, float]]]:
        prediction: dict[str, float | str] = {}
        probabilities = {}
        for spec in self.model.manifest.outputs:
            values = outputs[spec.name][0]
            if not np.isfinite(values).all():
                raise FieldcastError(f'the model output "{spec.name}" is not finite for this input')
            if spec.classes:
                prediction[spec.name] = spec.classes[values.argmax()]
                rounded_values = [round(value, 6) for value in values.tolist()]
                probabilities[spec.name] = dict(zip(spec.classes, rounded_values, strict=True))
            else:
                prediction[spec.name] = float(f"{values[0]:.7g}")
        return prediction, probabilities


def make_error_answer(reason: str, payload: bytes) -> Answer:
    """Build the answer to a `payload` that was rejected before it reached a model."""
    try:
        request_id = _get_request_id(parse_json_object(payload))
    except PayloadError:
        request_id = None
    return Answer(id=request_id, status="error", reason=reason)


def _get_request_id(record: Mapping[str, Any]) -> str | int | None:
    # JSON allows a lone surrogate in a string, but it cannot be encoded as UTF-8 for the reply.
    request_id = record.get("id")
    is_valid = type(request_id) is int or (type(request_id) is str and request_id.isprintable())
    return request_id if is_valid else None
