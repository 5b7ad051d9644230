from types import SimpleNamespace

import numpy as np
import pytest

from fieldcast_edge.core.quantities import Quantity
from fieldcast_export.run_directory import LearningCurves, read_network
from fieldcast_train.forecasting.starter_weights import load_starter
from fieldcast_train.forecasting.trainer import Trainer
from fieldcast_train.forecasting.training import train_forecaster
from tests.edge.histories import make_station_history
from tests.support.station import write_table


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A moisture run on the first 90 days of a synthetic station, with its terminal output."""
    directory, log_lines = tmp_path_factory.mktemp("forecaster"), []
    history = make_station_history(days=100)
    history.values[Quantity.SOIL_MOISTURE, 90 * 24 :] = 0.9  # `until` must exclude these hours.
    table_path, run_directory = write_table(history, directory / "north.csv"), directory / "run"
    run = train_forecaster(
        "moisture", table_path, run_directory, until="2025-07-10", epochs=4, say=log_lines.append
    )
    return SimpleNamespace(run=run, directory=run_directory, output="\n".join(log_lines))


def test_fine_tuning_reduces_loss_and_keeps_starter_scalers(trained):
    assert trained.run.curves.best_validation_loss < trained.run.curves.initial_validation_loss
    assert trained.run.manifest.scalers == load_starter("moisture").scalers


def test_manifest_output_and_report_compare_with_starter_and_persistence(trained):
    score = trained.run.manifest.scores[0]
    assert score.value < score.baselines["persistence"] < 0.05
    assert "persistence" in trained.output
    assert "that of the starter" in " ".join(trained.output.split())
    assert 0 < score.baselines["the starter"] < score.baselines["persistence"]
    assert "persistence" in (trained.directory / "report.html").read_text(encoding="utf-8")


def test_manifest_records_site_and_period_before_until(trained):
    training = trained.run.manifest.training
    assert (training.start, training.end) == ("2025-04-11", "2025-07-09")
    assert (training.stations, training.latitude, training.longitude) == (("north",), 45, 5)


def test_saved_weights_differ_slightly_from_starter(trained):
    weights = read_network(trained.directory).core.get_weights()
    assert 0 < np.abs(weights[0] - load_starter("moisture").weights[0]).max() < 0.1


def test_run_that_keeps_starter_weights_is_reported_as_no_better(tmp_path, monkeypatch):
    curves = LearningCurves(training=(1.0,), validation=(1.1,), initial_validation_loss=1.0)
    monkeypatch.setattr(Trainer, "fit", lambda *_: curves)
    table_path, log_lines = write_table(make_station_history(), tmp_path / "north.csv"), []
    train_forecaster("irradiance", table_path, tmp_path / "run", say=log_lines.append)
    assert "No better than the starter" in log_lines[-1]
    assert 'class="verdict bad"' in (tmp_path / "run/report.html").read_text("utf-8")
