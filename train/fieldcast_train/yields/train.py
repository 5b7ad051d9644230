"""Train a yield model and write its run directory."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from pathlib import Path

import msgspec
import numpy as np

from fieldcast_edge.answers.cells import normalize_label
from fieldcast_edge.answers.crop_yield import YieldEncoder
from fieldcast_edge.answers.preprocessing import ENCODER_VERSION
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import (
    InputSpec,
    Manifest,
    OutputSpec,
    ScalerParameters,
    TrainingInfo,
)
from fieldcast_export.run_directory import HeldOutSet, write_run
from fieldcast_train.files import expand_paths
from fieldcast_train.files.parsing.frames import check_model_name, format_names
from fieldcast_train.files.paths import PathArguments
from fieldcast_train.options import DateOrder
from fieldcast_train.report import target_scores
from fieldcast_train.report.target_scores import TrainingResult
from fieldcast_train.yields.data import headers
from fieldcast_train.yields.data.panel import Panel, read_training_panel
from fieldcast_train.yields.data.preprocessing import prepare_panel
from fieldcast_train.yields.data.sources import ColumnHints
from fieldcast_train.yields.evaluate import compare_with_baselines
from fieldcast_train.yields.models import selection
from fieldcast_train.yields.models.selection import MODEL_NAMES, PUBLISHED_MODEL
from fieldcast_train.yields.report import describe_data, write_training_report

_MIN_YEARS = 5
_MAX_TEST_YEARS = 4


def train_yield(
    files: PathArguments,
    run: Path | str,
    *,
    model: Sequence[str] = (),
    test_from: int | None = None,
    all_years: bool = False,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    season: str | None = None,
    categorical: Collection[str] = (),
    ignore: Collection[str] = (),
    date_order: DateOrder | None = None,
    epochs: int | None = None,
    name: str = "yield",
    seed: int = 0,
    say: Callable[[str], object] = lambda line: None,
) -> TrainingResult:
    """Merge yield, weather, soil and satellite tables, and fit a model of yield.

    The years are split into training, validation and test periods. The model that is best on the
    validation years is refitted with them included, and scored on the test years.

    Args:
        run: The run directory to write.
        model: The candidates, from MODEL_NAMES, or "all".
        test_from: The first test year. By default, the last fifth of the years (at most four).
        all_years: After scoring, refit once more with the test years included.
        columns: The header for each role, such as {"region": "county"}.
        units: The unit of each temperature header, or of "yield".
        season: The growing season, such as "04-15:10-31".
        categorical: Numeric columns to treat as class labels.
        ignore: Columns to exclude from the inputs.
        date_order: The order of ambiguous dates such as 01/02/24.
        epochs: The maximum number of epochs.
        name: The model's file name and MQTT topic level.
        say: Called with each progress message.

    Raises:
        FieldcastError: The files cannot be merged, or contain fewer than five years of yields.
    """
    check_model_name(name)
    if unknown_names := set(model) - {*MODEL_NAMES, "all"}:
        raise FieldcastError(
            f"--model {unknown_names.pop()}: unknown model. Use all, {format_names(MODEL_NAMES)}."
        )
    hints = ColumnHints(columns=columns or {}, date_order=date_order)
    panel, notes = read_training_panel(
        expand_paths(files), hints, _parse_season(season), categorical, ignore
    )
    conversions, yield_unit, unit_notes = _resolve_units(panel, units or {})
    validation_from, test_from = _split_years(panel, test_from)
    training = prepare_panel(panel[panel.years < validation_from], conversions)
    non_test = prepare_panel(panel[panel.years < test_from], conversions)
    validation = _select_scorable_rows(panel, training.encoder, validation_from, test_from)
    test = _select_scorable_rows(panel, non_test.encoder, test_from, np.inf)
    notes += [*unit_notes, *describe_data(panel, non_test, validation, test)]
    for note in notes:
        say(note)

    eligible_names = _expand_model_names(model, non_test.encoder)
    candidates = {
        model_name: selection.fit_candidate(model_name, training, validation, epochs, seed)
        for model_name in dict.fromkeys([*eligible_names, "regression"])  # always in the report
    }
    selected_name = selection.select_best_model(
        {model_name: candidates[model_name] for model_name in eligible_names}, validation.years
    )
    models = {
        model_name: candidates[model_name].refit(non_test)
        for model_name in dict.fromkeys([selected_name, *candidates])
    }
    output = OutputSpec(name=panel.headers["yield"], kind="value", shape=(1,), unit=yield_unit)
    predictions = {model_name: fitted.predict(test) for model_name, fitted in models.items()}
    result = compare_with_baselines(output, non_test.encoder, test, predictions)

    final_model = models[selected_name]
    if all_years:
        final_model = candidates[selected_name].refit(prepare_panel(panel, conversions))
    years, transform = final_model.prepared.panel.years, final_model.prepared.transform
    calibration = final_model.encode(final_model.prepared.panel)
    scaler = ScalerParameters(tuple(transform.offset.tolist()), tuple(transform.scale.tolist()))
    manifest = Manifest(
        task="yield",
        name=name,
        shape=calibration.shape[1:],
        inputs=_build_input_specs(final_model.encoder, yield_unit),
        outputs=(output,),
        feature_set=ENCODER_VERSION,
        scalers={"departures": scaler},
        training=TrainingInfo(
            network=selected_name,
            start=f"{years.min():.0f}",
            end=f"{years.max():.0f}",
            examples=len(years),
        ),
        scores=tuple(result.to_manifest_scores()),
        preprocessing=msgspec.to_builtins(final_model.encoder),
    )
    run_directory = Path(run)
    test_targets = {output.name: test.observed[:, None].astype(np.float32)}
    manifest = write_run(
        run_directory,
        final_model.network,
        manifest,
        calibration=calibration,
        held_out=HeldOutSet(final_model.encode(test), test_targets),
        curves=candidates[selected_name].curves,
    ).manifest
    verdict = write_training_report(
        run_directory,
        manifest=manifest,
        result=result,
        test=test,
        candidates=candidates,
        models=models,
        notes=notes,
    )
    if not all_years:
        say(
            f"Selected {selected_name}, fitted up to {years.max():.0f}. "
            "Pass --all-years to include the test years."
        )
    return TrainingResult(
        manifest=manifest,
        scores=target_scores.build_score_table([result]),
        verdict=verdict,
        report=run_directory / target_scores.REPORT_FILENAME,
    )


def _expand_model_names(requested: Sequence[str], encoder: YieldEncoder) -> list[str]:
    if "all" in requested:
        return [name for name in MODEL_NAMES if name != PUBLISHED_MODEL or name in requested]
    if requested:
        return list(requested)
    defaults = ["regression", "ridge", "mlp"]
    return [*defaults, "patchtst"] if selection.list_series_inputs(encoder) else defaults


def _parse_season(text: str | None) -> tuple[int, int] | None:
    """Parse "MM-DD:MM-DD" into the first and last day of the year."""
    if text is None:
        return None
    try:
        first, last = (date.fromisoformat(f"2001-{part.strip()}") for part in text.split(":"))
    except ValueError:
        raise FieldcastError(
            f'--season "{text}": expected MM-DD:MM-DD, such as 04-15:10-31.'
        ) from None
    return first.timetuple().tm_yday, last.timetuple().tm_yday


def _resolve_units(
    panel: Panel, units: Mapping[str, str]
) -> tuple[dict[str, tuple[float, float]], str, list[str]]:
    """Return each temperature's (factor, offset) to °C, the yield's unit, and notes."""
    remaining = {normalize_label(header): unit for header, unit in units.items()}
    yield_header = panel.headers["yield"]
    yield_unit = (
        remaining.pop("yield", None)
        or remaining.pop(normalize_label(yield_header), None)
        or headers.parse_yield_unit(yield_header)
    )
    conversions, notes = {}, []
    for header, values in panel.numeric.items():
        unit = remaining.pop(normalize_label(header), None)
        is_temperature = headers.classify_input(header) == "temperature"
        if not unit and is_temperature and not np.isnan(values).all():
            unit = headers.infer_temperature_unit(header, values)
        if unit:
            conversions[header] = headers.get_celsius_conversion(unit)
            if conversions[header] != (1, 0):
                notes.append(f'Converted "{header}" from {unit} to °C.')
    if remaining:
        raise FieldcastError(
            f'--unit: "{next(iter(remaining))}" is neither the yield nor a numeric input.'
        )
    return conversions, yield_unit or "", notes


def _split_years(panel: Panel, test_from: int | None) -> tuple[float, int]:
    """Return the first validation year and the first test year."""
    years = np.unique(panel.years)
    if len(years) < _MIN_YEARS:
        raise FieldcastError(
            f"The files have yields for {len(years)} years, but a split by year requires "
            f"{_MIN_YEARS}. For the plots of a single season, use `fieldcast train table`."
        )
    test_year_count = min(round(len(years) / 5), _MAX_TEST_YEARS)
    test_from = test_from or int(years[-test_year_count])
    if not years[_MIN_YEARS - 2] < test_from <= years[-1]:
        raise FieldcastError(
            f"--test-from {test_from} must be from {years[_MIN_YEARS - 1]:.0f} to {years[-1]:.0f}."
        )
    earlier_years = years[years < test_from]
    return earlier_years[-min(test_year_count, len(earlier_years) // 3)], test_from


def _select_scorable_rows(panel: Panel, encoder: YieldEncoder, start: float, end: float) -> Panel:
    """Return the rows with `start` <= year < `end` whose crop is known to `encoder`."""
    crops = [normalize_label(profile.crop) for profile in encoder.default_regions]
    is_known_crop = panel.rows["crop"].isin(crops).to_numpy()
    selected = panel[is_known_crop & (panel.years >= start) & (panel.years < end)]
    if not len(selected.observed):
        raise FieldcastError(
            f"No crop from {start:.0f} onwards occurs in earlier years. Check the crop names."
        )
    return selected


def _build_input_specs(encoder: YieldEncoder, yield_unit: str) -> tuple[InputSpec, ...]:
    specs = [InputSpec("expected yield", yield_unit), InputSpec("spread", yield_unit)]
    for prefix in ("", "normal "):
        for numeric_input in encoder.numeric_inputs:
            unit = "degC" if numeric_input.kind == "temperature" else ""
            specs.append(
                InputSpec(name=prefix + numeric_input.name, unit=unit, size=numeric_input.steps)
            )
    for category in encoder.categories:
        specs += category.get_input_specs()
    return tuple(specs)
