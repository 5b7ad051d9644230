import numpy as np

from fieldcast_edge import runtime, table_csv
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.forecaster.metrics import get_observed_values
from fieldcast_train.forecasting.evaluation.backtest import run_backtest, select_origins
from tests.train.forecasting.synthetic import MOISTURE_STARTER, make_weekly_rain_history


class DryBiasedForecaster(Forecaster):
    """Adds a spurious drying rate of 0.03 per day."""

    def predict(self, windows, horizon=None):
        return super().predict(windows, horizon) - np.arange(1, 73, dtype=np.float32) * 0.03 / 24


def test_moisture_origins_stop_after_four_weeks_without_reading():
    history = make_weekly_rain_history(60)
    history.values[Quantity.SOIL_MOISTURE, 24 : 50 * 24] = np.nan
    origins = select_origins(Forecaster(runtime.load(MOISTURE_STARTER)), history, None)
    assert (origins - history.start).tolist() == [*range(23 + 672), *range(50 * 24, 60 * 24)]


def test_live_backtest_falls_back_only_for_biased_model_on_real_station(shared):
    [history] = table_csv.read(shared / "data/stations/tx-edinburg.csv")
    origins = np.arange(history.end - 120 * 24, history.end - 30 * 24)
    observed = get_observed_values(history, "moisture", origins, 72)

    def score_backtest(forecaster_class, live):
        forecaster = forecaster_class(runtime.load(MOISTURE_STARTER))
        batches = list(run_backtest(forecaster, history, origins, live=live))
        bands = np.concatenate([batch.bands for batch in batches])
        statuses = [status for batch in batches for status in batch.statuses or ()]
        return np.nanmean(abs(bands[:, 1] - observed)), statuses

    raw_error, _ = score_backtest(DryBiasedForecaster, live=False)
    live_error, statuses = score_backtest(DryBiasedForecaster, live=True)
    assert 7 * 24 < statuses.index("fallback") < 21 * 24
    assert live_error < raw_error / 2
    assert "fallback" not in score_backtest(Forecaster, live=True)[1]
