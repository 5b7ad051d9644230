import pytest

from fieldcast_edge.errors import FieldcastError
from tests.train.files.synthetic import get_values, make_weather

COUNTS = make_weather(days=1)[["time"]][:5].assign(moisture=[820, 605, 390, 370, 0])


def test_counts_become_an_index_and_a_disconnected_probe_is_rejected(reader):
    history = reader.read_station(COUNTS, calibration={"moisture": [(820, 0), (390, 100)]})
    assert history.is_index
    assert get_values(history, "soil_moisture") == [0, 0.5, 1, 1]
    assert "1 far outside the calibration" in reader.summary


@pytest.mark.parametrize("true_values", [(0.05, 0.45), (5, 45)])
def test_points_within_soil_porosity_are_volumetric(reader, true_values):
    points = list(zip((820, 390), true_values, strict=True))
    history = reader.read_station(COUNTS[:3], calibration={"soil_moisture": points})
    assert not history.is_index
    assert get_values(history, "soil_moisture") == [0.05, 0.25, 0.45]


def test_unit_option_applies_to_true_values(reader):
    history = reader.read_station(
        COUNTS[:2].assign(**{"probe (mV)": [500, 750]}).drop(columns="moisture"),
        columns={"air_temperature": "probe"},
        units={"probe": "degF"},
        calibration={"probe": [(500, 50), (1000, 68)]},
    )
    assert get_values(history, "air_temperature") == [10, 15]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--calibration moisture=DRY:0,WET:100"),
        ({"units": {"soil_moisture": "index"}}, "--calibration moisture="),
        ({"calibration": {"moisture": [(820, 0)]}}, "two or more"),
        ({"calibration": {"moisture": [(0, 820), (100, 390)]}}, "raw value first"),
    ],
)
def test_missing_or_invalid_calibration_raises(reader, options, message):
    with pytest.raises(FieldcastError, match=message):
        reader.read_station(COUNTS, **options)


@pytest.mark.parametrize("header", ["moisture_raw", "SoilMoistureADC", "Soil moisture (mV)"])
def test_calibration_selects_a_raw_signal_column(reader, header):
    counts = COUNTS[:3].rename(columns={"moisture": header})
    history = reader.read_station(counts, calibration={header: [(820, 0), (390, 100)]})
    assert get_values(history, "soil_moisture") == [0, 0.5, 1]
