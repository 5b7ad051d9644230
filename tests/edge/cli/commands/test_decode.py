"""`fieldcast-edge decode`."""

import json
import subprocess
import sys

import pytest

from fieldcast_edge.cli.main import main
from tests.edge.sources.examples import (
    EXAMPLES,
    run_decode,
)

CONTROLLER_CONFIG = """
[zones.orchard]
probes = [{ station = "north" }]
[devices.controller]
source = "opensprinkler"
zones = { 2 = "orchard" }
"""


def sort_values(lines):
    return sorted(lines, key=lambda line: (line["time"], line["quantity"], line["value"]))


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_example_decodes_to_expected_values(example, tmp_path):
    options = ["--timezone", example["timezone"], "--received-at", example["received_at"]]
    if example["retained"]:
        options.append("--retained")
    if example["id"] == "opensprinkler-master-valve":  # only the configuration identifies it
        (tmp_path / "gateway.toml").write_text(CONTROLLER_CONFIG)
        options += ["--config", str(tmp_path / "gateway.toml")]
    lines, notes = run_decode(example["source"], example["topic"], example["payload"], *options)
    expected = [
        line | {"value": pytest.approx(line["value"], abs=1e-4)}
        for line in sort_values(example["expect"])
    ]
    assert sort_values(lines) == expected
    assert lines or notes
    assert "0123456789ABCDEF" not in notes


def test_subprocess_reads_payload_from_stdin():
    topic = EXAMPLES["weewx-single-value"]["topic"]
    command = [sys.executable, "-m", "fieldcast_edge", "decode", "weewx", "--topic", topic]
    process = subprocess.run(command, input="84.2\n", capture_output=True, text=True, check=True)
    assert json.loads(process.stdout)["value"] == 29


@pytest.mark.parametrize(
    ("option", "value"), [("--timezone", "Europe/Berln"), ("--received-at", "today")]
)
def test_invalid_option_is_named_in_error(option, value, capsys):
    assert main(["decode", "json", "--topic", "t", option, value]) == 1
    assert option in capsys.readouterr().err
