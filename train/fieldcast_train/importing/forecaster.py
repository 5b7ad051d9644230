"""Import a forecaster: a model from (hours, inputs) to one value per hour ahead."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import cast

import keras
import numpy as np
from keras import ops
from msgspec import Struct

from fieldcast_edge.answers.cells import normalize_name
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import QUANTITY_BY_KEY, QUANTITY_SPECS, Quantity
from fieldcast_edge.core.tasks import MOISTURE, ForecastTask
from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_timestamp
from fieldcast_edge.core.units import get_conversion, get_supported_units
from fieldcast_edge.core.util.arrays import Doubles, Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.forecaster import imported
from fieldcast_edge.forecaster.metrics import compute_pinball_loss, get_observed_values
from fieldcast_edge.forecaster.model import BANDS_OUTPUT
from fieldcast_edge.forecaster.persistence import predict_persistence
from fieldcast_edge.runtime.manifest import (
    QUANTILES,
    InputSpec,
    Manifest,
    OutputSpec,
    Score,
    TaskName,
    TrainingInfo,
)
from fieldcast_export.network import Tensor
from fieldcast_export.run_directory import HeldOutSet
from fieldcast_train.files.parsing.frames import format_names
from fieldcast_train.files.paths import PathArguments
from fieldcast_train.files.read_report import ReadResult
from fieldcast_train.files.reading import check_has_stations, read_with_report
from fieldcast_train.files.report_text import format_summary
from fieldcast_train.importing import pipeline
from fieldcast_train.importing.bands import ResidualBands
from fieldcast_train.importing.columns import ModelColumn, check_option_names, find_option_value
from fieldcast_train.importing.models import get_input_shape
from fieldcast_train.importing.pipeline import ImportedRun, InputPipeline
from fieldcast_train.importing.scaler_checks import check_scaler
from fieldcast_train.importing.scalers import Scaler
from fieldcast_train.options import ReadOptions

_MAX_ORIGINS = 2000
_MAX_VERIFIED_ORIGINS = 500
_MIN_RESIDUALS_PER_HOUR = 20
_IRRADIANCE_LEVEL_COUNT = 8
_MAX_MAGNITUDE_RATIO = 20  # of the mean output to the mean observation
_SOLAR_ELEVATION_NAMES = {"solarelevation", "sunelevation", "sunheight", "hsun"}  # H_sun: PVGIS


class _Examples(Struct, frozen=True):
    """Input windows, the hours that followed them, and the persistence bands for those hours."""

    features: Floats
    observed: Floats
    persistence: Floats


def import_forecaster(
    model: keras.Model,
    data: PathArguments,
    *,
    task: ForecastTask,
    scaler: Scaler | None,
    target_scaler: Scaler | None,
    inputs: Sequence[str] | None,
    targets: Sequence[str],
    model_units: Mapping[str, str],
    options: ReadOptions,
    log_line: Callable[[str], object],
) -> ImportedRun:
    """Wrap `model` with its scalers, and with bands from its residuals on `data`.

    Raises:
        FieldcastError: The model's shapes, inputs or units do not fit the task or the data.
    """
    window_hours, input_count, horizon = _get_dimensions(model)
    names = inputs or (scaler and scaler.feature_names) or None
    pipeline.check_input_count(input_count, names, scaler)
    if names is None and input_count > 1:
        raise FieldcastError(
            f"The model takes {input_count} inputs, and no scaler names them. Pass --inputs with "
            f"their order, from {format_names(imported.INPUT_UNITS)}."
        )
    names = list(names or [task.quantity.key])
    read_result = read_with_report(data, options)
    check_has_stations(read_result)
    for line in format_summary(read_result):
        log_line(line)

    columns = [_resolve_input(name, read_result, model_units) for name in names]
    keys = [imported.SOLAR_ELEVATION if c.quantity is None else c.quantity.key for c in columns]
    check_option_names("--model-unit", model_units, [*names, *keys, task.quantity.key])
    if task.quantity.key in keys:
        target = columns[keys.index(task.quantity.key)]
    else:
        target = _resolve_input(task.quantity.key, read_result, model_units)
    for name in targets:
        if _resolve_input(name, read_result, {}).quantity != task.quantity:
            raise FieldcastError(f"--task {task.name} forecasts {task.quantity.key}, not {name}.")
    histories = _select_histories(read_result.stations, keys, task)
    examples = _collect_examples(histories, keys, task, window_hours, horizon)

    input_pipeline = InputPipeline(model=model, columns=columns, scaler=scaler)
    warnings = input_pipeline.check_inputs(_list_hourly_rows(histories, keys, examples.features))
    target_scaler = _expand_target_scaler(target_scaler, keys, task, horizon)
    if target_scaler:
        observed = np.concatenate([history.values[task.quantity] for history in histories])
        first_hour_scaler = target_scaler.select_columns([0])
        warnings += check_scaler(first_hour_scaler, [target], observed[:, None].astype(float), "")
    [outputs] = input_pipeline.predict_reference(examples.features)
    reference = pipeline.unscale_reference(outputs, [target] * horizon, target_scaler)
    _check_magnitude(reference, examples.observed, target, has_scaler=target_scaler is not None)
    maximum = QUANTITY_SPECS[task.quantity].maximum
    reference = reference.clip(0, maximum)

    level_count = 1 if task == MOISTURE else _IRRADIANCE_LEVEL_COUNT
    residual_bands = ResidualBands.fit(reference, examples.observed, level_count)
    offset, scale = pipeline.combine_scaling([target] * horizon, target_scaler)

    def compute_bands(features: Tensor, scaled: Tensor) -> dict[str, Tensor]:
        unscaled = scaled * scale.astype(np.float32) + offset.astype(np.float32)
        bands = residual_bands(ops.clip(unscaled, 0, maximum), ops)
        return {BANDS_OUTPUT: ops.clip(bands, 0, maximum)}

    network = input_pipeline.build_network((window_hours, input_count), compute_bands)
    rows = np.sort(np.random.default_rng(0).permutation(len(reference))[:_MAX_VERIFIED_ORIGINS])
    verified = HeldOutSet(examples.features[rows], {BANDS_OUTPUT: examples.observed[rows]})
    medians = network.predict(verified.features)[BANDS_OUTPUT][:, 1]
    pipeline.check_equivalence(task.quantity.key, medians, reference[rows])
    log_line(
        f"The model reads {window_hours} hours of {', '.join(keys)}, and forecasts {horizon} "
        f"hours. Its bands come from the residuals of {len(reference):,} forecasts on --data."
    )

    units = dict(imported.INPUT_UNITS)
    if histories[0].is_index:
        units[Quantity.SOIL_MOISTURE.key] = imported.INDEX_UNIT
    bands_spec = OutputSpec(
        name=BANDS_OUTPUT,
        kind="quantiles",
        shape=(len(QUANTILES), horizon),
        unit=units[task.quantity.key],
    )
    manifest = Manifest(
        task=cast(TaskName, task.name),
        name=task.name,
        shape=(window_hours, input_count),
        inputs=tuple(InputSpec(key, units[key]) for key in keys),
        outputs=(bands_spec,),
        feature_kind=imported.IMPORTED_KIND,
        feature_set=imported.IMPORTED_VERSION,
        window=window_hours,
        horizon=horizon,
        scalers={"features": input_pipeline.get_scaler_parameters()},
        training=_describe_data(histories, len(reference)),
        scores=(_score_bands(residual_bands(reference).clip(0, maximum), examples),),
    )
    return ImportedRun(
        network=network,
        manifest=manifest,
        examples=verified,
        warnings=list(dict.fromkeys(warnings)),
    )


def _get_dimensions(model: keras.Model) -> tuple[int, int, int]:
    """Return the window in hours, the number of inputs and the horizon in hours."""
    shape = get_input_shape(model)
    if len(shape) > 2:
        raise FieldcastError(f"A forecaster takes (hours, inputs), but the model takes {shape}.")
    window_hours, input_count = shape[0], math.prod(shape[1:])
    if window_hours > imported.MAX_WINDOW_HOURS:
        raise FieldcastError(
            f"The model's window is {window_hours} hours, but a gateway supplies at most "
            f"{imported.MAX_WINDOW_HOURS}."
        )
    output_shapes = [tuple(output.shape[1:]) for output in model.outputs]
    if len(output_shapes) > 1 or math.prod(output_shapes[0][1:]) > 1:
        raise FieldcastError(
            "A forecaster returns one value per hour ahead, with shape (hours,), but the model "
            f"returns {format_names(output_shapes)}."
        )
    return window_hours, input_count, math.prod(output_shapes[0])


def _resolve_input(
    name: str, read_result: ReadResult, model_units: Mapping[str, str]
) -> ModelColumn:
    """Resolve a quantity key, or a header of the data. A header's model unit is the file's."""
    key = normalize_name(name)
    if key in _SOLAR_ELEVATION_NAMES:
        return ModelColumn(name=name)
    quantity, file_unit = find_option_value(QUANTITY_BY_KEY, name), None
    if quantity is None:
        for report in read_result.files:
            for column in report.used_columns:
                if normalize_name(column.label) == key:
                    quantity, file_unit = column.quantity, column.source_unit
    if quantity == Quantity.SOIL_MOISTURE_INDEX:  # its hourly value is from 0 to 1
        quantity, file_unit = Quantity.SOIL_MOISTURE, "%"
    if quantity is None or quantity.key not in imported.INPUT_UNITS:
        raise FieldcastError(
            f'A gateway cannot supply the input "{name}". Name the inputs with --inputs, from '
            f"{format_names(imported.INPUT_UNITS)}."
        )
    model_unit = find_option_value(model_units, name, quantity.key)
    if model_unit is None and file_unit in get_supported_units(quantity):
        factor, offset = get_conversion(quantity, file_unit)
        return ModelColumn(name=name, quantity=quantity, factor=factor, offset=offset)
    return ModelColumn.create(name, quantity, model_unit)


def _select_histories(
    histories: Sequence[Hourly], keys: Sequence[str], task: ForecastTask
) -> list[Hourly]:
    """Return the stations that have the target and every input."""
    selected = list(histories)
    for key in (task.quantity.key, *keys):
        if key == imported.SOLAR_ELEVATION:
            selected = [each for each in selected if not math.isnan(each.latitude)]
            remedy = "Pass --latitude and --longitude"
        elif key != Quantity.IRRIGATION.key:
            quantity = QUANTITY_BY_KEY[key]
            selected = [each for each in selected if np.isfinite(each.values[quantity]).any()]
            remedy = f"Select its column with --column {key}=HEADER"
        if not selected:
            raise FieldcastError(f"--data has no {key}, which the model needs. {remedy}.")
    if len({history.is_index for history in selected}) > 1:
        raise FieldcastError("--data mixes index and m3/m3 probes. Select one with --station.")
    return selected


def _collect_examples(
    histories: Sequence[Hourly],
    keys: Sequence[str],
    task: ForecastTask,
    window_hours: int,
    horizon: int,
) -> _Examples:
    """Build the gateway's input windows at up to about _MAX_ORIGINS random origins."""
    rng, parts = np.random.default_rng(0), []
    for history in histories:
        hours = history.start + np.flatnonzero(np.isfinite(history.values[task.quantity, :-1]))
        hours = hours[hours >= history.start + window_hours - 1]
        origins = np.sort(rng.permutation(hours)[: math.ceil(_MAX_ORIGINS / len(histories))])
        if not len(origins):
            continue
        windows = history.windows(origins)
        if task == MOISTURE:
            observed = get_observed_values(history, task.name, origins, horizon)
        else:  # including the night, which needs a band too
            observed = history.get_future_values(task.quantity, origins, horizon)
        persistence = predict_persistence(windows, task.name, min(horizon, task.horizon))
        for row, window in enumerate(imported.build_input_windows(windows, keys, window_hours)):
            if window.values is not None and not window.lag_hours:
                parts.append((window.values, observed[row], persistence[row]))
    residual_count = np.isfinite([observed for _, observed, _ in parts]).sum(axis=0).min()
    if residual_count < _MIN_RESIDUALS_PER_HOUR:
        raise FieldcastError(
            f"--data has {residual_count:.0f} complete periods of {window_hours + horizon} hours, "
            f"but the bands need {_MIN_RESIDUALS_PER_HOUR}. Pass a longer history without gaps "
            f"in {', '.join(keys)}."
        )
    return _Examples(*(np.stack(arrays) for arrays in zip(*parts, strict=True)))


def _list_hourly_rows(
    histories: Sequence[Hourly], keys: Sequence[str], features: Floats
) -> Doubles:
    """Return each hour's inputs once, so that their statistics compare with a scaler's."""
    columns = []
    for index, key in enumerate(keys):
        row_count = sum(history.values.shape[1] for history in histories)
        if key in (imported.SOLAR_ELEVATION, Quantity.IRRIGATION.key):
            columns.append(np.resize(features[:, -1, index], row_count))
        else:
            columns.append(
                np.concatenate([each.values[QUANTITY_BY_KEY[key]] for each in histories])
            )
    return np.column_stack(columns).astype(float)


def _expand_target_scaler(
    scaler: Scaler | None, keys: Sequence[str], task: ForecastTask, horizon: int
) -> Scaler | None:
    """Return one column per hour ahead. The input scaler is accepted if it includes the target."""
    if scaler is None or (scaler.column_count == horizon != len(keys)):
        return scaler
    if scaler.column_count == 1:
        return scaler.select_columns([0] * horizon)
    if scaler.column_count == len(keys) and task.quantity.key in keys:
        # With as many inputs as hours, a scaler fitted to the hours has similar columns.
        if scaler.column_count == horizon and np.ptp(scaler.scale) < 0.2 * scaler.scale.min():
            return scaler
        return scaler.select_columns([keys.index(task.quantity.key)] * horizon)
    if scaler.column_count == horizon:
        return scaler
    raise FieldcastError(
        f"{scaler.source}: was fitted to {scaler.column_count} columns. A target scaler has 1, one "
        f"per hour ahead ({horizon}), or one per input ({len(keys)}) including the target."
    )


def _check_magnitude(
    predicted: Doubles, observed: Floats, target: ModelColumn, *, has_scaler: bool
) -> None:
    """Reject output that is still scaled, or in another unit than stated."""
    predicted_mean, observed_mean = np.abs(predicted).mean(), np.nanmean(np.abs(observed))
    if (
        has_scaler
        or 1 / _MAX_MAGNITUDE_RATIO < predicted_mean / observed_mean < _MAX_MAGNITUDE_RATIO
    ):
        return
    raise FieldcastError(
        f'The model\'s output averages {predicted_mean:.3g}, but "{target.name}" averages '
        f"{observed_mean:.3g} in --data. Pass --target-scaler if the target was scaled, or "
        f"--model-unit {target.name}=UNIT if it was in another unit."
    )


def _score_bands(bands: Doubles, examples: _Examples) -> Score:
    hours = examples.persistence.shape[2]
    model_loss, persistence_loss = (
        float(np.nanmean(compute_pinball_loss(each[:, :, :hours], examples.observed[:, :hours])))
        for each in (bands, examples.persistence)
    )
    return Score("pinball", model_loss, {"persistence": persistence_loss})


def _describe_data(histories: Sequence[Hourly], example_count: int) -> TrainingInfo:
    """Record --data as the training period, so that `evaluate` does not treat it as unseen."""
    start, end = min(each.start for each in histories), max(each.end for each in histories) - 1
    sites = {(float(each.latitude), float(each.longitude)) for each in histories}
    latitude, longitude = sites.pop() if len(sites) == 1 else (math.nan, math.nan)
    has_site = math.isfinite(latitude + longitude)
    return TrainingInfo(
        network=pipeline.IMPORTED_NETWORK,
        start=format_timestamp(start * SECONDS_PER_HOUR)[:10],
        end=format_timestamp(end * SECONDS_PER_HOUR)[:10],
        examples=example_count,
        stations=tuple(each.station for each in histories),
        latitude=latitude if has_site else None,
        longitude=longitude if has_site else None,
    )
