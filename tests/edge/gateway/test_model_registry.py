import pytest

from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.gateway.model_registry import (
    STARTER_DIRECTORY,
    ModelRegistry,
    install_model,
    roll_back_model,
)

MOISTURE_FILE = STARTER_DIRECTORY / "moisture.tflite"


def test_station_model_overrides_the_starter_for_that_station_only(tmp_path):
    install_model(MOISTURE_FILE, tmp_path / "stations" / "north")
    registry = ModelRegistry(tmp_path, None)
    model_ids = registry.get_model_ids()
    assert list(model_ids) == ["irradiance", "moisture", "north/moisture"]
    assert model_ids["moisture"] == f"{model_ids['north/moisture']} (starter)"
    assert registry.get_model("moisture", "south") is registry.get_model("moisture")
    assert registry.get_model("moisture", "north") is not registry.get_model("moisture")


def test_truncated_file_leaves_the_loaded_model_active(tmp_path):
    install_model(MOISTURE_FILE, tmp_path)
    registry = ModelRegistry(tmp_path, None)
    model = registry.get_model("moisture")
    (tmp_path / "moisture.tflite").write_bytes(MOISTURE_FILE.read_bytes()[:1000])
    assert registry.refresh()
    assert registry.get_model("moisture") is model
    assert list(registry.load_errors) == [tmp_path / "moisture.tflite"]
    assert not registry.refresh()


def test_second_rollback_undoes_the_first(tmp_path):
    with pytest.raises(FieldcastError, match='no model named "moisture"'):
        roll_back_model("moisture", tmp_path)
    model_id = install_model(MOISTURE_FILE, tmp_path).manifest.id
    assert roll_back_model("moisture", tmp_path) is None
    assert not (tmp_path / "moisture.tflite").exists()
    assert roll_back_model("moisture", tmp_path).manifest.id == model_id
    assert (tmp_path / "moisture.tflite").read_bytes() == MOISTURE_FILE.read_bytes()
