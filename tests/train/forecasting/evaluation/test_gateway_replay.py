from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.evaluating import evaluate
from fieldcast_train.predicting import predict
from tests.support.station import slice_history, write_table
from tests.train.forecasting.synthetic import IRRADIANCE_STARTER


def write_perfect_archive(history, issue_hours, path):
    """Write forecasts that equal the observed irradiance, each for the next 48 hours."""
    irradiance = history.get_future_values(Quantity.IRRADIANCE, issue_hours, 48)
    hours = {"issued": issue_hours.repeat(48), "time": issue_hours[:, None] + np.arange(1, 49)}
    times = {
        name: pd.to_datetime(value.ravel(), unit="h", utc=True) for name, value in hours.items()
    }
    pd.DataFrame({**times, "irradiance": irradiance.ravel()}).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Forty days of a real station. The archive starts on the eleventh, 11 May."""
    directory, history = tmp_path_factory.mktemp("feed"), slice_history("2016-05-01", 40)
    issue_hours = np.arange(history.start + 240, history.end, 12)
    return SimpleNamespace(
        history=history,
        table=write_table(history, directory / "field.csv"),
        archive=write_perfect_archive(history, issue_hours, directory / "weather.csv"),
    )


def test_feed_applies_from_its_issue_time_and_from_does_not_reset_learning(site):
    live = predict(IRRADIANCE_STARTER, site.table, live=True)
    with_feed = predict(IRRADIANCE_STARTER, site.table, since="2016-05-11", weather=site.archive)
    complete = predict(IRRADIANCE_STARTER, site.table, weather=site.archive)
    late = predict(IRRADIANCE_STARTER, site.table, since="2016-06-05", weather=site.archive)
    pd.testing.assert_frame_equal(complete.head(240 * 24), live.head(240 * 24))
    assert not complete.p50[240 * 24 : 241 * 24].equals(live.p50[240 * 24 : 241 * 24])
    pd.testing.assert_frame_equal(late, with_feed.tail(len(late)).reset_index(drop=True))


def test_report_shows_gain_from_feed(site, tmp_path):
    report_path, log_lines = tmp_path / "report.html", []
    [scores] = evaluate(
        IRRADIANCE_STARTER, site.table, report_path, weather=site.archive, say=log_lines.append
    ).itertuples()
    assert scores.no_feed_ratio == pytest.approx(scores.pinball / scores.no_feed_pinball)
    assert scores.no_feed_ratio < 0.8
    assert "forecasts from 2016-05-11" in log_lines[-2]
    assert "Better than the model without the feed" in log_lines[-2]
    assert "What the weather feed adds" in report_path.read_text("utf-8")


def test_archive_of_another_period_is_rejected(site, tmp_path):
    history = slice_history("2015-05-01", 5)
    path = write_perfect_archive(history, np.array([history.start]), tmp_path / "weather.csv")
    with pytest.raises(FieldcastError, match="has no forecast for 2016-05-01"):
        predict(IRRADIANCE_STARTER, site.table, weather=path)
