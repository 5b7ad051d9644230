import re
from pathlib import Path

from fieldcast_edge import table_csv
from tests.support import station

PAGE = Path(__file__).parents[3] / "docs" / "python-api.md"


def test_documented_examples_run(tmp_path, monkeypatch, broker, client):
    monkeypatch.chdir(tmp_path)
    for name in ("field.csv", "hourly.csv"):
        with Path(name).open("w", newline="") as file:
            table_csv.write([station.slice_history("2016-03-15", 60)], file)
    Path("gateway.toml").write_text(f'[broker]\nurl = "mqtt://127.0.0.1:{broker.port}"\n')

    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S):
        exec(block, namespace)

    last_forecast = namespace["forecasts"].tail(72)
    assert abs(last_forecast["p50"].to_numpy() - namespace["p50"]).max() < 1e-4
    assert len(namespace["scores"]) == 1
    assert (
        client.wait_for("fieldcast/_gateway/main/health")
        .json["models"]["moisture"]
        .startswith(namespace["forecaster"].model.manifest.id)
    )
