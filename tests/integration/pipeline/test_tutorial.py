import json
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs" / "tutorial.md"


def test_tutorial_configuration_waters_the_dry_zone_inside_its_window(tmp_path):
    config_path = tmp_path / "gateway.toml"
    config_path.write_text(
        "\n".join(re.findall(r"```toml\n(.*?)```", PAGE.read_text("utf-8"), re.S))
    )
    uploads = (
        {
            "time": f"2027-06-01T{hour:02}:30:00-04:00",
            "topic": "ecowitt/02005E100201",
            "payload": f"PASSKEY=0&stationtype=GW2000&tempf={60 + hour}&soilmoisture1=37",
        }
        for hour in range(5)
    )

    result = subprocess.run(
        [sys.executable, "-m", "fieldcast_edge", "replay", config_path],
        input="".join(json.dumps(upload) + "\n" for upload in uploads),
        capture_output=True,
        text=True,
        check=True,
    )

    lines = map(json.loads, result.stdout.splitlines())
    topic = "fieldcast/tomatoes/advice"
    advice = [json.loads(line["payload"]) for line in lines if line.get("topic") == topic]
    first_run = next(message for message in advice if message["action"] == "water")
    assert (first_run["seconds"], first_run["mm"]) == (45 * 60, 9)
    assert first_run["issued"].startswith("2027-06-01T08:00")  # 04:00 in New York
