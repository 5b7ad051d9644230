"""Table, yield and image models, served by a daemon process through a broker."""

import shutil

import pytest

from tests.support.task_samples import (
    LITRES,
    PLOT_RECORD,
    SOIL_EFFECTS,
    YIELD,
    compute_litres,
    make_image,
)


def test_daemon_serves_each_task_and_survives_invalid_input(
    broker, client, start_daemon, table_files, yield_files, image_files, tmp_path
):
    for files in (table_files, yield_files, image_files):
        shutil.copy(files["tflite"], tmp_path)
    start_daemon(broker, models=tmp_path)

    def request_prediction(model_name, payload):
        client.publish(f"fieldcast/north/{model_name}/input", payload)
        return client.wait_for(f"fieldcast/north/{model_name}/output").json

    for model_name, payload, reason in [
        ("image", make_image("weed", 1, image_format="JPEG")[:400], "corrupt or truncated"),
        ("image", PLOT_RECORD, "not a JPEG or PNG"),
        ("table", make_image("weed", 1), "not JSON"),
        ("table", {"colour": "red"}, 'is given: "pressure", "depth", "soil"'),
        ("table", PLOT_RECORD | {"depth": [1]}, '"depth" is a list'),
        ("pests", {}, 'no model named "pests"'),
        ("moisture", {}, "is a forecaster"),
    ]:
        answer = request_prediction(model_name, payload)
        assert (answer["status"], "prediction" in answer) == ("error", False)
        assert reason in answer["reason"]

    answer = request_prediction("table", PLOT_RECORD | {"id": 7})
    assert (answer["status"], answer["id"], answer["station"]) == ("ok", 7, "north")
    expected = compute_litres(101_325, 0.8, SOIL_EFFECTS["Clay"])
    assert answer["prediction"] == {LITRES: pytest.approx(expected, abs=2500), "grade": "wet"}
    assert request_prediction("table", PLOT_RECORD | {"soil": "Peat"})["status"] == "doubtful"
    answer = request_prediction("image", make_image("weed", 2000, (900, 700)))
    assert answer["prediction"] == {"label": "weed"}
    answer = request_prediction("yield", {"County": "County 1", "Year": 2021})
    assert 7 < answer["prediction"][YIELD] < 13
    client.publish("fieldcast/north/reading", {"soil_moisture": 0.2})
    assert len(client.wait_for("fieldcast/north/moisture").json["p50"]) == 72
