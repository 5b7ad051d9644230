import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from fieldcast_edge.answers.table import find_quantity
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.importing.columns import ModelColumn
from fieldcast_train.importing.scaler_checks import check_scaler
from fieldcast_train.importing.scalers import load_scaler

SCALER_CLASSES = [StandardScaler, MinMaxScaler, RobustScaler, MaxAbsScaler]
NAMES = ["soil_moisture", "air_temperature", "relative_humidity"]
VALUES = np.random.default_rng(0).normal([0.25, 14, 70], [0.05, 8, 10], (2000, 3))


def run_check(estimator, training_values, values, names=NAMES, model_units=None):
    columns = [
        ModelColumn.create(name, find_quantity(name), (model_units or {}).get(name))
        for name in names
    ]
    scaler = load_scaler(estimator.fit(training_values), "--scaler")
    return check_scaler(scaler, columns, values, "--inputs")


@pytest.mark.parametrize("scaler_class", SCALER_CLASSES)
def test_matching_data_passes_silently(scaler_class):
    assert run_check(scaler_class(), VALUES[:1000], VALUES[1000:]) == []


@pytest.mark.parametrize("scaler_class", SCALER_CLASSES)
def test_swapped_columns_are_named_with_the_right_order(scaler_class):
    expected = "--inputs soil_moisture,relative_humidity,air_temperature"
    with pytest.raises(FieldcastError, match=expected):
        run_check(scaler_class(), VALUES[:1000, [0, 2, 1]], VALUES[1000:])


@pytest.mark.parametrize("scaler_class", SCALER_CLASSES)
@pytest.mark.parametrize(
    ("index", "factor", "offset", "unit"),
    [(0, 100, 0, "%"), (1, 1.8, 32, "degF"), (1, 1, 273.15, "K"), (2, 0.01, 0, "fraction")],
)
def test_other_unit_is_an_error_until_it_is_stated(scaler_class, index, factor, offset, unit):
    training_values = VALUES[:1000].copy()
    training_values[:, index] = training_values[:, index] * factor + offset
    with pytest.raises(FieldcastError, match=f'--model-unit "{NAMES[index]}={unit}"'):
        run_check(scaler_class(), training_values, VALUES[1000:])
    model_units = {NAMES[index]: unit}
    assert run_check(scaler_class(), training_values, VALUES[1000:], NAMES, model_units) == []


def test_unit_of_an_unknown_column_is_detected():
    with pytest.raises(FieldcastError, match='--model-unit "vwc=%"'):
        run_check(StandardScaler(), VALUES * [100, 1, 1], VALUES, ["vwc", "t", "rh"])


@pytest.mark.parametrize("scaler_class", SCALER_CLASSES)
def test_seasons_of_real_stations_only_warn(scaler_class, shared):
    names = [*NAMES, "soil_temperature", "irradiance", "rain"]
    warning_count = 0
    for path in sorted((shared / "data/stations").glob("*.csv"))[::3]:
        frame = pd.read_csv(path).reindex(columns=["time", *names]).dropna(axis=1, how="all")
        months = frame.pop("time").str[5:7]
        winter, summer = (frame[months == month].dropna().to_numpy() for month in ("01", "07"))
        for training_values, values in [(winter, summer), (summer, winter), (frame.values, winter)]:
            if len(values) and len(training_values):
                warnings = run_check(scaler_class(), training_values, values, list(frame))
                warning_count += len(warnings)
    assert warning_count > 0
