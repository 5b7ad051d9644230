"""Build the manifest of a trained forecaster."""

from collections.abc import Sequence
from typing import cast

from fieldcast_edge.core.hourly import WINDOW_HOURS, Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.forecaster.model import BANDS_OUTPUT
from fieldcast_edge.runtime.manifest import (
    InputSpec,
    Manifest,
    OutputSpec,
    ScalerParameters,
    Score,
    TaskName,
    TrainingInfo,
)
from fieldcast_train.forecasting.hours import format_date
from fieldcast_train.forecasting.models.builder import ModelBuilder


def build_manifest(
    builder: ModelBuilder,
    histories: Sequence[Hourly],
    *,
    scalers: dict[str, ScalerParameters],
    example_count: int,
    scores: tuple[Score, ...] = (),
) -> Manifest:
    """Describe a forecaster that was trained on `histories`.

    Coordinates are recorded only if all histories are from one site. The unit is "index" only if
    all probes report an index.
    """
    features = builder.features
    unit = features.quantity.unit
    is_moisture = features.quantity == Quantity.SOIL_MOISTURE
    if is_moisture and all(history.is_index for history in histories):
        unit = "index"
    sites = {(float(history.latitude), float(history.longitude)) for history in histories}
    latitude, longitude = sites.pop() if len(sites) == 1 else (None, None)
    return Manifest(
        task=cast(TaskName, builder.task),
        name=builder.task,
        shape=(features.size,),
        inputs=tuple(
            # Blocks with the placeholder unit "moisture" are in the probe's unit.
            InputSpec(
                name=block.name,
                unit=unit if block.unit == "moisture" else block.unit,
                size=block.size,
            )
            for block in features.blocks
        ),
        outputs=(
            OutputSpec(name=BANDS_OUTPUT, kind="quantiles", shape=(3, features.horizon), unit=unit),
        ),
        feature_kind=builder.feature_kind,
        feature_set=features.version,
        window=WINDOW_HOURS,
        horizon=features.horizon,
        scalers=scalers,
        training=TrainingInfo(
            network=builder.architecture,
            start=format_date(min(history.start for history in histories)),
            end=format_date(max(history.end for history in histories) - 1),
            examples=example_count,
            stations=tuple(history.station for history in histories),
            latitude=latitude,
            longitude=longitude,
        ),
        scores=scores,
    )
