"""Decoding without a configuration, to show which values a device could supply."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.readings import NO_STATION, DecodedMessage, Message
from fieldcast_edge.core.util.payloads import (
    HIDDEN_TEXT,
    PayloadError,
    RejectionCause,
    decode_scalar,
    format_value,
    parse_number,
    parse_number_and_unit,
    sanitize_text,
)
from fieldcast_edge.sources.field_selection import format_unmapped_hint
from fieldcast_edge.sources.json_paths import MISSING, get_value_at
from fieldcast_edge.sources.name_heuristics import infer_field_spec
from fieldcast_edge.sources.parse_result import (
    UNMAPPED,
    FieldSpec,
    ParserContext,
    ParseResult,
    Sample,
)
from fieldcast_edge.sources.parsers import generic, load_parser
from fieldcast_edge.sources.parsers.native import NATIVE_KEYS, decode_reading
from fieldcast_edge.sources.timestamps import get_receive_time
from fieldcast_edge.sources.values import SelectedField, convert_fields

NO_QUANTITY_NOTE = "the message has no quantity that forecasts use"
_MAX_NUMERIC_PATHS = 24
_MAX_UNMAPPED_HINTS = 3
_MAX_PATH_LENGTH = 100
_MAX_UNIT_LENGTH = 5


class PreviewValue(Struct, frozen=True, kw_only=True):
    """A value in the standard unit. `label` is its station, channel or valve, if it has one."""

    quantity: Quantity
    value: float
    time: float
    label: str | None = None


class Preview(Struct, kw_only=True):
    """What `decode` and `listen` show for one message.

    Attributes:
        notes: What was rejected, skipped or assumed.
        result: The parser's output, or None if the parser failed or was not used.
        specs: The fields of all samples, by path.
    """

    values: list[PreviewValue] = []
    notes: list[str] = []
    result: ParseResult | None = None
    specs: dict[str, FieldSpec] = {}


def preview_message(source: str, message: Message, context: ParserContext) -> Preview:
    """Return the values on all channels that the configuration printed by `listen` would store."""
    preview = Preview()
    try:
        if source == "json" and parse_number_and_unit(decode_scalar(message.payload)) is None:
            return preview_decoded_message(decode_reading(NO_STATION, message, context.timezone))
        _add_result(preview, load_parser(source)(message, context), message)
    except PayloadError as error:
        preview.notes.append(_format_error(error))
    return preview


def preview_unknown_json(message: Message, context: ParserContext) -> Preview:
    """Preview a payload as a native reading if it is one, or else infer quantities from keys."""
    preview = Preview()
    try:
        result = generic.parse_message(message, context)
        if any(map(_is_native_reading, result.samples)):
            native_preview = preview_message("json", message, context)
            if native_preview.values:
                native_preview.result = result
                native_preview.specs = {
                    value.quantity.key: FieldSpec(value.quantity, value.quantity.unit)
                    for value in native_preview.values
                }
                return native_preview
        for sample in result.samples:
            sample.specs.clear()
            for path in _find_numeric_paths(sample):
                sample.specs[path] = infer_field_spec(path)
        _add_result(preview, result, message)
    except PayloadError as error:
        preview.notes.append(_format_error(error))
    return preview


def preview_decoded_message(decoded: DecodedMessage) -> Preview:
    """Convert the router's output to a preview, with values labelled by station."""
    values = [
        PreviewValue(
            quantity=quantity, value=value, time=reading.time, label=reading.station or None
        )
        for reading in decoded.readings
        for quantity, value in reading.values.items()
    ]
    notes = [f"{rejection.cause}: {rejection.detail}" for rejection in decoded.rejections]
    for report in decoded.valve_reports:
        action = "opened" if report.running else f"closed after {report.seconds:g} s"
        notes.append(f"the valve of {format_value(report.zone)} {action}")
    return Preview(values=values, notes=notes)


def _is_native_reading(sample: Sample) -> bool:
    """Return whether the sample has only native keys, and a moisture that can be in m3/m3."""
    moisture = parse_number(sample.fields.get("soil_moisture")) or 0
    return not sample.is_scalar and sample.fields.keys() <= set(NATIVE_KEYS) and moisture <= 1


def _add_result(preview: Preview, result: ParseResult, message: Message) -> None:
    preview.result = result
    preview.notes += map(_format_error, result.errors + result.warnings)
    if event := result.valve_event:
        if event.running or not event.seconds:
            preview.notes.append("the valve opened" if event.running else "the valve ran for 0 s")
        else:
            run_time = PreviewValue(
                quantity=Quantity.IRRIGATION_SECONDS,
                value=event.seconds,
                time=get_receive_time(message),
                label=event.valve,
            )
            preview.values.append(run_time)
    for sample in result.samples:
        _add_sample(preview, sample, message)
    if not (preview.values or preview.notes):
        preview.notes.append(result.skip_reason or NO_QUANTITY_NOTE)


def _add_sample(preview: Preview, sample: Sample, message: Message) -> None:
    specs = sample.specs
    if not (specs or preview.notes):
        specs = dict.fromkeys(_find_numeric_paths(sample), UNMAPPED)
    preview.specs |= specs
    fields = [
        SelectedField(
            station=spec.channel or NO_STATION,
            path=path,
            raw_value=get_value_at(sample.fields, path),
            quantity=spec.quantity,
            unit=spec.unit,
        )
        for path, spec in specs.items()
        if spec.quantity is not None
    ]
    if not fields:
        preview.notes += (
            f"{RejectionCause.NEEDS_CONFIGURATION}: {format_unmapped_hint(sample, path)}"
            for path in islice(specs, _MAX_UNMAPPED_HINTS)
        )
        return
    time = sample.get_time(message)
    values, errors = convert_fields(fields)
    preview.notes += (_format_error(error) for _, error in errors)
    for field, value in values:
        spec = specs[field.path]
        preview.values.append(
            PreviewValue(quantity=field.quantity, value=value, time=time, label=spec.channel)
        )
        if spec.is_guess:
            preview.notes.append(
                f"assumed: {format_value(field.path)} is {field.quantity.key} in {field.unit}. "
                "The gateway stores it only if it is listed in the device's fields"
            )


def _find_numeric_paths(sample: Sample) -> list[str]:
    """Return the paths of the sample's first numbers, excluding its timestamp."""
    paths = (
        path
        for path in _iter_numeric_paths(sample.fields, "")
        if path not in generic.TIMESTAMP_KEYS
    )
    # A key that contains a dot can produce a path that does not resolve.
    return [
        path
        for path in islice(paths, _MAX_NUMERIC_PATHS)
        if get_value_at(sample.fields, path) is not MISSING
    ]


def _iter_numeric_paths(node: object, path: str) -> Iterator[str]:
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            child_path = f"{path}.{key}" if path else str(key)
            if len(child_path) <= _MAX_PATH_LENGTH:
                yield from _iter_numeric_paths(child, child_path)
    elif (
        (parsed := parse_number_and_unit(node))
        and len(parsed[1]) <= _MAX_UNIT_LENGTH
        and HIDDEN_TEXT not in sanitize_text(path)
    ):
        yield path


def _format_error(error: PayloadError) -> str:
    return f"{error.cause.value}: {error.detail}"
