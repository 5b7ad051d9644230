"""The manifest: JSON metadata that export embeds in every model file.

The field names are part of the model file format, and an empty string marks an absent value.
"""

import math
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from fieldcast_edge.core.util.names import NAME_RULE, is_valid_name
from fieldcast_edge.errors import FieldcastError

# Format 2 added imported forecasters, learning curves and the `drift_margin` of a table's inputs.
# Each of these has a default, so format 1 decodes unchanged.
MODEL_FORMAT_VERSION = 2
METADATA_KEY = "fieldcast_manifest"
INPUT_NAME = "features"
QUANTILES = (0.1, 0.5, 0.9)

TaskName = Literal["moisture", "irradiance", "table", "yield", "image"]
Quantization = Literal["float32", "float16", "dynamic", "int8"]
Shape = tuple[Annotated[int, Meta(ge=1)], ...]


class InputSpec(Struct, frozen=True):
    """The next `size` elements along the last axis of the features. A mask's unit is "mask"."""

    name: str
    unit: str = ""
    size: int = 1


class OutputSpec(Struct, frozen=True, omit_defaults=True):
    """A named model output, in physical units.

    Attributes:
        shape: Excludes the batch axis. For the kind "quantiles" it is (3, horizon): p10, p50 and
            p90. For "classes" it is (len(classes),): probabilities. For "value" it is usually (1,).
    """

    name: str
    kind: Literal["quantiles", "value", "classes"]
    shape: Shape
    unit: str = ""
    classes: tuple[str, ...] = ()


class ScalerParameters(Struct, frozen=True):
    """Input scaling: scaled = (raw - offset) / scale. Informational, as the graph applies it."""

    offset: tuple[float, ...]
    scale: tuple[float, ...]


class TrainingInfo(Struct, frozen=True, omit_defaults=True):
    """A description of the network and its training data.

    Attributes:
        start: ISO date or year of the first row, if the rows have times.
        end: The same for the last row.
        examples: Number of training examples.
        latitude: Degrees north. Set only if all data came from one site.
        longitude: Degrees east. Set together with `latitude`.
        training_losses: The loss after each epoch. Export copies the learning curves from the run.
        validation_losses: The same on the validation data.
        best_epoch: The epoch whose weights were kept, counted from 1, or 0 for the initial weights.
    """

    network: str = ""
    start: str = ""
    end: str = ""
    examples: int = 0
    stations: tuple[str, ...] = ()
    latitude: float | None = None
    longitude: float | None = None
    training_losses: tuple[float, ...] = ()
    validation_losses: tuple[float, ...] = ()
    best_epoch: int = 0


class Score(Struct, frozen=True, omit_defaults=True):
    """A score on held-out data, with the same metric for baselines such as "persistence"."""

    metric: str
    value: float
    baselines: dict[str, float] = {}
    output: str = ""


class CheckCase(Struct, frozen=True):
    """One input row and the outputs that the file produced at export, as little-endian float32.

    Attributes:
        tolerance: Maximum absolute deviation of each output on another processor or runtime.
    """

    input: bytes
    outputs: dict[str, bytes]
    tolerance: dict[str, float]


class Manifest(Struct, frozen=True, kw_only=True):
    """A model's metadata.

    Training sets the fields up to `preprocessing`. The run directory and export set the rest.

    Attributes:
        name: The file stem and MQTT topic level.
        shape: Shape of one feature row.
        feature_set: Version of the feature code, numbered per task and `feature_kind`.
        window: Hours of input history, or 0 if the model is not a forecaster.
        horizon: Hours predicted, or 0.
        scores: The primary metric comes first.
        preprocessing: Task-specific encoder parameters, such as the classes of a column.
        id: Identifies the run, such as "moisture-3f9c1a". Both file formats have the same one.
        batchable: True if export verified that batched and single-row results are equal.
        crc32: Checksum of the whole file, computed with these eight hex digits set to zero.
            It must remain the last field, because `validation` locates it by the closing brace.
    """

    format: int = MODEL_FORMAT_VERSION
    task: TaskName
    name: str
    shape: Shape
    inputs: tuple[InputSpec, ...]
    outputs: tuple[OutputSpec, ...]
    feature_kind: str = ""
    feature_set: int = 1
    window: int = 0
    horizon: int = 0
    scalers: dict[str, ScalerParameters] = {}
    training: TrainingInfo = TrainingInfo()
    scores: tuple[Score, ...] = ()
    preprocessing: dict[str, Any] = {}
    id: str = ""
    quantization: Quantization = "float32"
    batchable: bool = False
    check: CheckCase | None = None
    crc32: str = "00000000"

    def __post_init__(self) -> None:
        if not is_valid_name(self.name):
            raise ValueError(f"a model's name must be {NAME_RULE}")
        if not self.outputs:
            raise ValueError("a model needs at least one output")

    @property
    def size(self) -> int:
        """The number of values in one feature row."""
        return math.prod(self.shape)


class _FormatHeader(Struct):
    format: int


def decode_manifest(content: bytes) -> Manifest:
    """Decode the JSON that a model file stores under METADATA_KEY.

    Raises:
        FieldcastError: The manifest is invalid or has a newer format. The caller prefixes the
            message with the file name.
    """
    try:
        # The version is decoded first, because a newer format may change any other field.
        version = msgspec.json.decode(content, type=_FormatHeader).format
        if version > MODEL_FORMAT_VERSION:
            raise FieldcastError(
                f"the file has format {version}, and this fieldcast reads up to "
                f"{MODEL_FORMAT_VERSION}. Upgrade fieldcast on this machine."
            )
        return msgspec.json.decode(content, type=Manifest)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise FieldcastError(f"the manifest is invalid ({error}). Export it again.") from error
