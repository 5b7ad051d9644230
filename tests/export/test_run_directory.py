import json
import os
import shutil

import keras
import pytest

from fieldcast_edge.errors import FieldcastError
from fieldcast_export.run_directory import read_network, read_run, read_samples


@pytest.fixture
def run_copy(mixed_run, tmp_path):
    return shutil.copytree(mixed_run, tmp_path / "run")


def test_later_format_requests_an_upgrade(run_copy):
    (run_copy / "run.json").write_text(json.dumps({"format": 3, "manifest": "changed"}))
    with pytest.raises(FieldcastError, match="Upgrade fieldcast"):
        read_run(run_copy)


@pytest.mark.parametrize("file_name", ["run.json", "samples.npz", "core.keras"])
def test_truncated_file_is_named_in_the_error(run_copy, file_name):
    def read_all_files():
        read_samples(run_copy, read_run(run_copy).manifest)
        read_network(run_copy)

    os.truncate(run_copy / file_name, (run_copy / file_name).stat().st_size // 2)
    with pytest.raises(FieldcastError, match=f"{file_name}: cannot be read"):
        read_all_files()


def test_network_that_contains_code_is_rejected(run_copy):
    inputs = keras.Input((3,))
    keras.Model(inputs, keras.layers.Lambda(lambda x: x)(inputs)).save(run_copy / "before.keras")
    with pytest.raises(FieldcastError, match=r"before\.keras.*Lambda"):
        read_network(run_copy)
