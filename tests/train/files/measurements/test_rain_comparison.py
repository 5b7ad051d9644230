import numpy as np
import pytest

from tests.train.files.synthetic import (
    get_values,
    make_weather,
)

TIMES = make_weather(days=1)[["time"]][:12]
SHOWER = np.array([0, 0, 0, 4, 6, 2.7, 0, 0, 0, 0, 0, 0])
YEARLY, MONTHLY, RATE = "Yearly Rain (mm)", "Monthly Rain (mm)", "Rain Rate (mm/h)"


def read_total(reader, data, **options):
    return sum(get_values(reader.read_station(TIMES.assign(**data), **options), "rain"))


def test_saturated_counter_is_replaced_and_reported(reader):
    columns = {YEARLY: 6553.5, MONTHLY: 20 + SHOWER.cumsum(), RATE: SHOWER}
    assert read_total(reader, columns) == pytest.approx(12.7)
    assert f'disagree: "{YEARLY}" 0.0 mm, "{MONTHLY}" 12.7 mm' in reader.summary
    assert read_total(reader, columns, columns={"rain": YEARLY}) == 0


def test_stuck_rate_is_no_evidence_of_rain(reader):
    assert read_total(reader, {"Rain (mm)": 0, RATE: 8}) == 0


def test_two_gauges_that_disagree_are_reported(reader):
    assert read_total(reader, {"rain_1": SHOWER / 5, "rain_2": SHOWER}) == pytest.approx(2.54)
    assert "the rain columns disagree" in reader.summary


def test_two_sources_that_agree_outvote_the_preferred_one(reader):
    columns = {"Rain (mm)": SHOWER / 5, MONTHLY: 20 + SHOWER.cumsum(), RATE: SHOWER}
    assert read_total(reader, columns) == pytest.approx(12.7)


def test_gauges_that_agree_get_no_note(reader):
    assert read_total(reader, {"rain_1": SHOWER, "rain_2": SHOWER * 0.9}) == pytest.approx(12.7)
    assert "disagree" not in reader.summary
