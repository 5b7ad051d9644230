import os
import subprocess
import sys

import pytest

from fieldcast_train.fitting.tuning import search_hyperparameters
from tests.support.broker import find_free_port

# Imports TensorFlow once, then forks the two workers. gRPC must not start before the fork.
DISTRIBUTED_SEARCH_SCRIPT = """
import os, sys, time
from pathlib import Path
from fieldcast_train.fitting.tuning import search_hyperparameters

directory = Path(sys.argv[1])
tuner_id = "chief"
for worker_id in ("tuner0", "tuner1"):
    if os.fork() == 0:
        tuner_id = worker_id
        break
os.environ["KERASTUNER_TUNER_ID"] = tuner_id

def prepare_trial(hp):
    x = hp.Float("x", 0, 1)
    def run_trial():
        (directory / tuner_id).touch()
        while not all((directory / worker_id).exists() for worker_id in ("tuner0", "tuner1")):
            time.sleep(0.01)
        print(tuner_id, x, flush=True)
        return (x - 0.3) ** 2
    return run_trial

print("best", search_hyperparameters(prepare_trial, 6, directory, "data")["x"], flush=True)
assert [os.wait()[1], os.wait()[1]] == [0, 0]
"""


def make_quadratic_objective(tried_values, interrupt_after=None):
    """Return a trial factory with its minimum at x = 0.3. It appends each x to `tried_values`."""

    def prepare_trial(hp):
        x = hp.Float("x", 0, 1, default=0.99)

        def run_trial():
            if len(tried_values) == interrupt_after:
                raise KeyboardInterrupt
            tried_values.append(x)
            return (x - 0.3) ** 2

        return run_trial

    return prepare_trial


def test_search_tries_default_first_and_returns_best(tmp_path):
    tried_values = []
    best = search_hyperparameters(make_quadratic_objective(tried_values), 6, tmp_path, "data")
    assert (tried_values[0], len(set(tried_values))) == (0.99, 6)
    assert best["x"] == min(tried_values, key=lambda x: abs(x - 0.3))


def test_resumed_search_repeats_uninterrupted_sequence(tmp_path):
    expected, resumed = [], []
    search_hyperparameters(make_quadratic_objective(expected), 12, tmp_path / "whole", "data")
    directory = tmp_path / "resumed"
    with pytest.raises(KeyboardInterrupt):
        search_hyperparameters(make_quadratic_objective(resumed, 3), 5, directory, "data")
    for trial_count in (5, 5, 12):
        search_hyperparameters(make_quadratic_objective(resumed), trial_count, directory, "data")
    assert resumed == expected


def test_trials_on_other_data_are_not_reused(tmp_path):
    tried_values = []
    for data in ("last year", "this year"):
        search_hyperparameters(make_quadratic_objective(tried_values), 2, tmp_path, data)
    assert len(tried_values) == 4


@pytest.mark.skipif(sys.platform != "linux", reason="uses os.fork")
def test_workers_share_trials_and_only_chief_returns(tmp_path):
    oracle = {"KERASTUNER_ORACLE_IP": "127.0.0.1", "KERASTUNER_ORACLE_PORT": str(find_free_port())}
    process = subprocess.run(
        [sys.executable, "-c", DISTRIBUTED_SEARCH_SCRIPT, tmp_path],
        env=os.environ | oracle,
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert process.returncode == 0, process.stderr
    *trials, last_line = [line.split() for line in process.stdout.splitlines()]
    tried_values = {x for _, x in trials}
    assert {tuner_id for tuner_id, _ in trials} == {"tuner0", "tuner1"}
    assert len(tried_values) == 6
    assert last_line == ["best", min(tried_values, key=lambda x: abs(float(x) - 0.3))]
