import itertools
import threading

from tests.integration.daemon.helpers import (
    HOUR,
    MAY_2026,
    SITE_CONFIG,
    copy_model_with_id,
    make_reading,
    publish_hourly_readings,
    read_raw_values,
    run_edge_cli,
    wait_for_health,
    wait_for_problem,
)

_hour_offsets = itertools.count()


def get_active_model_id(client, station):
    """Publish a reading for a new hour, and return the id of the model that forecasts it."""
    end_time = MAY_2026 + HOUR * next(_hour_offsets)
    return publish_hourly_readings(client, station, end_time, 1)["model"]


def install_model(daemon, path, id_suffix, *options):
    model = copy_model_with_id(path, id_suffix)
    return run_edge_cli("install", model, *options, cwd=daemon.directory)


def test_install_and_rollback_swap_models_under_load(broker, client, start_daemon, tmp_path):
    daemon = start_daemon(broker, config=SITE_CONFIG)
    starter_id = get_active_model_id(client, "north")

    def publish_load():
        for step in range(600):
            client.publish("fieldcast/busy/reading", make_reading(MAY_2026 + 60 * step))

    load_thread = threading.Thread(target=publish_load)
    load_thread.start()
    assert "The daemon is using it" in install_model(daemon, tmp_path / "new.tflite", "aaaaaa")
    assert get_active_model_id(client, "north") == "moisture-aaaaaa"
    install_model(daemon, tmp_path / "new.onnx", "bbbbbb")
    assert get_active_model_id(client, "north") == "moisture-bbbbbb"
    run_edge_cli("rollback", "moisture", cwd=daemon.directory)
    assert get_active_model_id(client, "north") == "moisture-aaaaaa"
    load_thread.join()

    install_model(daemon, tmp_path / "south.tflite", "cccccc", "--station", "south")
    assert get_active_model_id(client, "north") == "moisture-aaaaaa"
    assert get_active_model_id(client, "south") == "moisture-cccccc"
    run_edge_cli("rollback", "moisture", "--station", "south", cwd=daemon.directory)
    assert get_active_model_id(client, "south") == "moisture-aaaaaa" != starter_id
    assert len([row for row in read_raw_values(daemon) if row["station"] == "busy"]) == 600


def test_truncated_model_file_does_not_replace_the_active_model(
    broker, client, start_daemon, tmp_path
):
    daemon = start_daemon(broker, config=SITE_CONFIG)
    for id_suffix in ("aaaaaa", "bbbbbb"):
        install_model(daemon, tmp_path / "new.tflite", id_suffix)
    content = copy_model_with_id(tmp_path / "next.tflite", "cccccc").read_bytes()
    truncated_content, truncated_path = content[: len(content) // 2], tmp_path / "truncated.tflite"
    truncated_path.write_bytes(truncated_content)
    output = run_edge_cli("install", truncated_path, cwd=daemon.directory, expect_failure=True)
    assert "truncated.tflite" in output
    assert get_active_model_id(client, "north") == "moisture-bbbbbb"

    (daemon.models / "moisture.tflite").write_bytes(truncated_content)
    wait_for_problem(client, "moisture.tflite")
    assert get_active_model_id(client, "north") == "moisture-bbbbbb"
    assert daemon.stop() == 0
    daemon.start()
    assert get_active_model_id(client, "north") == "moisture-aaaaaa"

    (daemon.models / "moisture.tflite").write_bytes(content)
    wait_for_health(client, lambda health: health["models"]["moisture"] == "moisture-cccccc")
    assert get_active_model_id(client, "north") == "moisture-cccccc"


def test_rollback_rejects_a_missing_model_and_an_invalid_station_name(tmp_path):
    output = run_edge_cli("rollback", "moisture", cwd=tmp_path, expect_failure=True)
    assert 'no model named "moisture"' in output
    output = run_edge_cli(
        "rollback", "moisture", "--station", "..", cwd=tmp_path, expect_failure=True
    )
    assert "--station" in output
