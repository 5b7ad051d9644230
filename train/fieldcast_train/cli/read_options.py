"""The command-line arguments of every command that reads logger files."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.options import ReadOptions

_CALIBRATION_EXAMPLE = "soil_moisture=820:0,390:100"

FilesArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...", help="Logger files, directories or wildcards.", show_default=False
    ),
]


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a typer command's `options: ReadOptions` parameter with the options that build it."""
    command_parameters = inspect.signature(command).parameters
    read_parameters = inspect.signature(_build_read_options).parameters
    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for parameter in (*command_parameters.values(), *read_parameters.values())
        if parameter.name != "options"
    ]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        options = _build_read_options(**{name: arguments.pop(name) for name in read_parameters})
        command(**arguments, options=options)

    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def parse_key_value_options(
    arguments: list[str] | None,
    partition: Callable[[str, str], tuple[str, str, str]],
    option: str,
    example: str,
) -> dict[str, str]:
    """Parse the values of a repeatable KEY=VALUE option.

    Args:
        partition: `str.partition` if the value may contain "=", or `str.rpartition` if the key may.
        option: The option's name, for error messages.
        example: A valid argument, for error messages.

    Raises:
        FieldcastError: An argument lacks a key or a value, or a key has two different values.
    """
    values: dict[str, str] = {}
    for argument in arguments or ():
        key, _, value = (part.strip() for part in partition(argument, "="))
        if not key or not value:
            raise FieldcastError(
                f'{option} "{argument}" needs two parts, as in {option} {example}.'
            )
        if values.setdefault(key, value) != value:
            raise FieldcastError(f"{option} is given twice for {key}. Remove one.")
    return values


def _build_read_options(
    latitude: Annotated[
        float | None, typer.Option(min=-90, max=90, help="Degrees north, if the files lack it.")
    ] = None,
    longitude: Annotated[
        float | None, typer.Option(min=-180, max=180, help="Degrees east, if the files lack it.")
    ] = None,
    timezone: Annotated[
        str | None,
        typer.Option(
            metavar="ZONE", help="For timestamps without an offset: Europe/Rome or UTC+1."
        ),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="QUANTITY=HEADER",
            help="Select a column, as in soil_moisture=vwc_5cm. Repeatable.",
        ),
    ] = None,
    unit: Annotated[
        list[str] | None,
        typer.Option(metavar="HEADER=UNIT", help="State a unit, as in srad=MJ/m2. Repeatable."),
    ] = None,
    calibration: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HEADER=POINTS",
            help=f"Convert raw counts with RAW:TRUE points, as in {_CALIBRATION_EXAMPLE}.",
        ),
    ] = None,
    station: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Name the station, or select one of several."),
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None,
        typer.Option(help="The order of dates such as 01/02/24."),
    ] = None,
    stamps: Annotated[
        Literal["start", "end"] | None,
        typer.Option(help="Whether a timestamp labels the start or the end of its interval."),
    ] = None,
) -> ReadOptions:
    return ReadOptions(
        latitude=latitude,
        longitude=longitude,
        timezone=timezone,
        columns=parse_key_value_options(column, str.partition, "--column", "soil_moisture=vwc_5cm"),
        units=parse_key_value_options(unit, str.rpartition, "--unit", "srad=MJ/m2"),
        station=station,
        date_order=date_order,
        stamps=stamps,
        calibration=_parse_calibrations(calibration),
    )


def _parse_calibrations(arguments: list[str] | None) -> dict[str, list[tuple[float, float]]]:
    """Parse points written as 820:0,390:100, or as [[820, 0], [390, 100]] like gateway.toml's."""
    calibrations = {}
    texts = parse_key_value_options(
        arguments, str.rpartition, "--calibration", _CALIBRATION_EXAMPLE
    )
    for selector, text in texts.items():
        try:
            numbers = [float(word) for word in re.findall(r"[^][:,\s]+", text)]
            calibrations[selector] = list(zip(numbers[::2], numbers[1::2], strict=True))
        except ValueError:
            raise FieldcastError(
                f'--calibration "{text}" is not a list of RAW:TRUE points, as in --calibration '
                f"{_CALIBRATION_EXAMPLE}."
            ) from None
    return calibrations
