"""The upgrade of an installed broker's files."""

import runpy
from pathlib import Path

import pytest

DIRECTORY = Path(__file__).parents[3] / "deploy" / "mosquitto"
merge_file = runpy.run_path(DIRECTORY / "merge.py")["merge_file"]


def read_versions(name):
    return (DIRECTORY / "0.1.0" / name).read_text(), (DIRECTORY / name).read_text()


def list_rules(text):
    user, rules = None, set()
    for line in text.splitlines():
        if line.startswith("user "):
            user = line.split()[1]
        elif line.startswith("topic "):
            rules.add((user, line))
    return rules


@pytest.mark.parametrize("name", ["fieldcast.acl", "fieldcast.conf"])
def test_unedited_file_becomes_the_shipped_one(name):
    base, shipped = read_versions(name)
    assert merge_file(base, shipped, base) == shipped


def test_acl_gains_shipped_rules_and_keeps_additions_and_deletions():
    base, shipped = read_versions("fieldcast.acl")
    installed = base.replace("topic write rtl_433/#\n", "topic write greenhouse/#\n")
    installed += "\nuser plc\ntopic read fieldcast/+/advice/#\n"

    merged = merge_file(base, shipped, installed)

    added = {("sensor", "topic write greenhouse/#"), ("plc", "topic read fieldcast/+/advice/#")}
    assert list_rules(merged) == list_rules(shipped) - {("sensor", "topic write rtl_433/#")} | added
    assert merge_file(base, shipped, merged) == merged  # an interrupted upgrade is repeated


def test_option_follows_the_shipped_value_unless_the_user_changed_it():
    base = "listener 1883\nautosave_interval 600\nmax_queued_messages 1000\n"
    shipped = "listener 1883\nautosave_interval 300\nmax_queued_messages 5000\npersistence true\n"
    installed = "listener 1883\nautosave_interval 60\nmax_queued_messages 1000\nlistener 8883\n"
    assert merge_file(base, shipped, installed).splitlines() == [
        "listener 1883",
        "autosave_interval 60",
        "listener 8883",
        "max_queued_messages 5000",
        "persistence true",
    ]
