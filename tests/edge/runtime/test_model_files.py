"""Loading and running model files that the exporter wrote."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from ai_edge_litert import interpreter
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldcast_edge import runtime
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.validation import write_checksum
from fieldcast_export.converters.tflite_splice import serialize_model
from tests.support.runs import make_examples


@pytest.fixture(scope="module")
def files(convert_mixed_run):
    return convert_mixed_run("dynamic")


@pytest.fixture(scope="module", params=["tflite", "onnx"])
def file(request, files):
    return files[request.param]


@pytest.fixture
def path(file, tmp_path):
    (tmp_path / file.file_name).write_bytes(file.content)
    return tmp_path / file.file_name


def test_loaded_model_runs_after_its_file_is_overwritten(path):
    model = runtime.load(path)
    path.write_bytes(b"")
    model.verify()
    assert model.runtime == {".tflite": "litert", ".onnx": "onnxruntime"}[path.suffix]


@pytest.mark.parametrize("row_count", [0, 1, 65])
def test_any_batch_size_runs(path, row_count):
    features, _ = make_examples(row_count, seed=0)
    assert runtime.load(path).run(features)["bands"].shape == (row_count, 3, 4)


@pytest.mark.parametrize("row", [[np.nan, 0, 0], [0, np.inf, 0], [0, 0, 1e39], [0, 0]])
def test_invalid_row_is_rejected(path, row):
    with pytest.raises(FieldcastError, match=r"NaN, infinite|shape"):
        runtime.load(path).run([row])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    position=st.floats(0, 1, exclude_max=True),
    corruption=st.sampled_from(["truncate", "zero", "flip"]),
)
def test_corrupt_file_is_rejected(file, position, corruption):
    offset = int(position * len(file.content))
    head, tail = file.content[:offset], file.content[offset:]
    tails = {"truncate": b"", "zero": bytes(len(tail)), "flip": bytes([tail[0] ^ 4]) + tail[1:]}
    if tails[corruption] != tail:
        with pytest.raises(FieldcastError, match=file.file_name):
            runtime.load_from_bytes(head + tails[corruption], file.file_name)


def test_file_with_the_wrong_extension_is_rejected(files):
    with pytest.raises(FieldcastError, match=r"not a fieldcast \.tflite model"):
        runtime.load_from_bytes(files["onnx"].content, "mixed.tflite")


def test_plain_tflite_file_gets_the_export_command(files):
    model = schema.ModelT.InitFromPackedBuf(files["tflite"].content)
    model.metadata = []
    content = serialize_model(model, b"")
    with pytest.raises(FieldcastError, match=r"fieldcast export model\.keras --scaler"):
        runtime.load_from_bytes(content, "plain.tflite")


def test_later_format_requests_an_upgrade(file):
    content = file.content.replace(b'{"format":2,"task"', b'{"format":3,"kind"')
    with pytest.raises(FieldcastError, match="Upgrade fieldcast"):
        runtime.load_from_bytes(content, file.file_name)


def test_model_name_with_path_traversal_is_rejected(file):
    content = write_checksum(file.content.replace(b'"name":"mixed"', b'"name":"../up"'))
    with pytest.raises(FieldcastError, match=r"name.* must be"):
        runtime.load_from_bytes(content, file.file_name)


def test_modified_graph_fails_its_check_input(file):
    original_offset, modified_offset = np.float32([101325, 91325])
    content = file.content.replace(original_offset.tobytes(), modified_offset.tobytes())
    model = runtime.load_from_bytes(write_checksum(content), file.file_name)
    with pytest.raises(FieldcastError, match="fails its check input"):
        model.verify()


def test_flex_operator_is_named_in_the_error(files):
    model = schema.ModelT.InitFromPackedBuf(files["tflite"].content)
    model.operatorCodes[0].customCode = "FlexTensorListReserve"
    with pytest.raises(FieldcastError, match="FlexTensorListReserve"):
        runtime.load_from_bytes(write_checksum(serialize_model(model, b"")), "flex.tflite")


def test_external_weights_are_rejected(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.load_from_string(files["onnx"].content)
    onnx.save(model, "split.onnx", save_as_external_data=True, location="weights")
    content = write_checksum((tmp_path / "split.onnx").read_bytes())
    with pytest.raises(FieldcastError, match="weights in other files"):
        runtime.load_from_bytes(content, "split.onnx")


def test_oversized_file_is_rejected(path):
    os.truncate(path, runtime.MAX_MODEL_BYTES + 1)
    with pytest.raises(FieldcastError, match="at most 256 MiB"):
        runtime.load(path)


def test_missing_runtime_error_recommends_a_64_bit_system(path, monkeypatch):
    for module in ("ai_edge_litert", "ai_edge_litert.interpreter", "onnxruntime"):
        monkeypatch.setitem(sys.modules, module, None)
    assert runtime.get_available_suffixes() == ()
    with pytest.raises(FieldcastError, match=r"no runtime for this format.*64-bit"):
        runtime.load(path)


def test_tflite_runtime_is_used_if_litert_is_missing(files, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    monkeypatch.setitem(sys.modules, "tflite_runtime.interpreter", interpreter)
    model = runtime.load_from_bytes(files["tflite"].content, "mixed.tflite")
    assert model.runtime == "tflite-runtime"


def test_loading_prints_nothing_and_restores_stderr(path):
    script = "import sys, fieldcast_edge.runtime as r; r.load(sys.argv[1]); sys.exit('after')"
    process = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("", "after\n")
