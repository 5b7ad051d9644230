"""Loading of a model's input encoder from its manifest."""

from typing import TypeVar

import msgspec

from fieldcast_edge.answers.crop_yield import YieldEncoder
from fieldcast_edge.answers.image import ImageEncoder
from fieldcast_edge.answers.table import TableEncoder
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import Manifest

ENCODER_VERSION = 1  # `Manifest.feature_set` of table, yield and image models

Encoder = TableEncoder | YieldEncoder | ImageEncoder
ENCODER_TYPES: dict[str, type[Encoder]] = {
    "table": TableEncoder,
    "yield": YieldEncoder,
    "image": ImageEncoder,
}

_EncoderT = TypeVar("_EncoderT", bound=Encoder)


def load_task_encoder(manifest: Manifest) -> Encoder:
    """Decode `manifest.preprocessing` as the encoder of the manifest's task.

    Raises:
        FieldcastError: The model is a forecaster, or its encoder is invalid or too new.
    """
    if manifest.task not in ENCODER_TYPES:
        raise FieldcastError(
            f"{manifest.name} is a forecaster: send it readings, on the station's reading topic"
        )
    if manifest.feature_set > ENCODER_VERSION:
        raise FieldcastError(
            f"{manifest.id} has feature_set={manifest.feature_set}, which needs a later fieldcast. "
            "Upgrade fieldcast on this machine."
        )
    try:
        return msgspec.convert(manifest.preprocessing, ENCODER_TYPES[manifest.task])
    except msgspec.ValidationError as error:
        raise FieldcastError(
            f"{manifest.id} has invalid preprocessing ({error}). Export it again."
        ) from None


def load_encoder(manifest: Manifest, encoder_type: type[_EncoderT]) -> _EncoderT:
    """Decode `manifest.preprocessing` as `encoder_type`.

    Raises:
        FieldcastError: The model is for another task, or its encoder is invalid or too new.
    """
    encoder = load_task_encoder(manifest) if manifest.task in ENCODER_TYPES else None
    if not isinstance(encoder, encoder_type):
        expected_task = next(task for task, cls in ENCODER_TYPES.items() if cls is encoder_type)
        raise FieldcastError(f"{manifest.id} is for the task {manifest.task}, not {expected_task}.")
    return encoder
