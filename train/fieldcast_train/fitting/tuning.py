"""Resumable KerasTuner random search for any task, on one machine or distributed."""

import contextlib
import hashlib
import io
import json
import math
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import keras_tuner
import numpy as np
from keras_tuner import HyperParameters

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.fitting.loop import set_random_seed

type TrialFactory = Callable[[HyperParameters], Callable[[], float]]


def search_hyperparameters(
    prepare_trial: TrialFactory, trial_count: int, run_directory: Path, data: Any, seed: int = 0
) -> HyperParameters:
    """Return the best hyperparameters of `trial_count` trials. The first trial uses the defaults.

    Args:
        prepare_trial: Builds a network for the given hyperparameters, and returns a function that
            fits it and returns its validation loss.
        run_directory: Trials are stored in its `tuning/` subdirectory.
        data: A nest of arrays that identifies the dataset. A later search resumes from the stored
            trials only if `data`, `seed` and the search space are the same.

    Raises:
        FieldcastError: The stored trials cannot be read.
        SystemExit: With status 0 on a KerasTuner worker, which has no result of its own.
    """
    space = HyperParameters()
    prepare_trial(space)  # The chief runs no trial, so this is how it discovers the search space.
    oracle = _DefaultsFirstOracle(max_trials=trial_count, seed=seed + 1, hyperparameters=space)
    search_id = _compute_search_id(space, data, seed)
    if _is_worker():
        with tempfile.TemporaryDirectory() as scratch_directory:  # Only the chief stores trials.
            _Tuner(oracle, prepare_trial, seed, Path(scratch_directory), search_id).search()
        _log_progress("The search is finished. The chief fits the best network and writes the run.")
        raise SystemExit(0)
    tuning_directory = run_directory / "tuning"
    tuner = _Tuner(oracle, prepare_trial, seed, tuning_directory, search_id)
    if finished_count := len(oracle.end_order):
        _log_progress(f"Resuming after {finished_count} finished trials in {tuning_directory}.")
    if finished_count < trial_count:
        tuner.search(verbose=0)
    best = oracle.get_best_trials()[0].hyperparameters
    _log_progress(f"Best of {len(oracle.end_order)} trials: {_format_hyperparameters(best)}")
    return best


class _DefaultsFirstOracle(keras_tuner.oracles.RandomSearchOracle):
    """Random search that tries the defaults first, so that it never ends worse than no search."""

    def populate_space(self, trial_id: str) -> Any:
        if self.trials:
            return super().populate_space(trial_id)
        return {"status": "RUNNING", "values": dict(self.hyperparameters.values)}


class _Tuner(keras_tuner.Tuner):
    def __init__(
        self, oracle: Any, prepare_trial: TrialFactory, seed: int, directory: Path, search_id: str
    ) -> None:
        self._prepare_trial, self._seed = prepare_trial, seed
        oracle.verbose = 0
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                super().__init__(oracle, directory=str(directory), project_name=search_id)
        except (ValueError, RuntimeError, OSError) as error:
            raise FieldcastError(
                f"{directory / search_id}: cannot read the stored trials ({error}). "
                "Delete that directory to start a new search."
            ) from error

    def run_trial(self, trial: Any, **_: Any) -> float:
        keras.backend.clear_session(free_memory=False)
        set_random_seed(self._seed)
        description = _format_hyperparameters(trial.hyperparameters)
        _log_progress(f"Trial {int(trial.trial_id) + 1}: {description}")
        try:
            loss = float(self._prepare_trial(trial.hyperparameters)())
        except FieldcastError as error:  # This trial diverged; others may converge.
            _log_progress(f"  {error}")
            return math.inf
        _log_progress(f"  validation loss {loss:.4g}")
        return loss


def _is_worker() -> bool:
    is_chief = "chief" in os.environ.get("KERASTUNER_TUNER_ID", "")
    return "KERASTUNER_ORACLE_IP" in os.environ and not is_chief


def _compute_search_id(space: HyperParameters, data: Any, seed: int) -> str:
    digest = hashlib.sha256(json.dumps([space.get_config(), seed], sort_keys=True).encode())
    for array in keras.tree.flatten(data):
        digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()[:12]


def _format_hyperparameters(hp: HyperParameters) -> str:
    return ", ".join(
        f"{name} {value:.2g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in sorted(hp.values.items())
    )


def _log_progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
