import keras
import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from keras import layers

from fieldcast_edge import runtime
from fieldcast_edge.errors import FieldcastError
from fieldcast_export.converters.tflite_writer import TfliteWriter
from fieldcast_export.network import Network
from fieldcast_export.run_directory import read_network, read_run
from fieldcast_train.fitting.loop import set_random_seed
from tests.support.conversion import convert_in_process
from tests.support.runs import make_examples, write_scalar_run

MODES = ["float32", "float16", "dynamic", "int8"]
FORMATS = ["tflite", "onnx"]


def load_model(file):
    return runtime.load_from_bytes(file.content, file.file_name)


def wrap_core(core, before=lambda x: x):
    return Network.from_core(core, core.input_shape[1:], before, lambda _, y: {"y": y})


@pytest.mark.parametrize("model_format", FORMATS)
@pytest.mark.parametrize("mode", MODES)
def test_every_mode_preserves_inputs_of_mixed_scales(
    convert_mixed_run, mixed_run, mode, model_format
):
    features, observed = make_examples(500, seed=9)
    model = load_model(convert_mixed_run(mode)[model_format])
    outputs = model.run(features)

    assert model.manifest.quantization == mode
    assert model.manifest.id == read_run(mixed_run).manifest.id
    for name, expected in read_network(mixed_run).predict(features).items():
        assert np.abs(outputs[name] - expected).mean() < 0.02 * expected.std()
    assert np.std(outputs["pressão %"] - observed["pressão %"]) < 220  # the noise is 200 Pa
    assert (outputs["soil"].argmax(1) == observed["soil"]).mean() > 0.99
    assert (np.diff(outputs["bands"], axis=1) >= 0).all()


@pytest.mark.parametrize("model_format", FORMATS)
def test_quantized_files_are_smaller(convert_mixed_run, model_format):
    sizes = {mode: len(convert_mixed_run(mode)[model_format].content) for mode in MODES}
    assert sizes["float16"] < 0.6 * sizes["float32"]
    assert max(sizes["dynamic"], sizes["int8"]) < 0.45 * sizes["float32"]


@pytest.mark.parametrize("model_format", FORMATS)
@pytest.mark.parametrize("mode", MODES)
def test_output_is_independent_of_the_batch(convert_mixed_run, mode, model_format):
    model = load_model(convert_mixed_run(mode)[model_format])
    features, _ = make_examples(70, seed=4)
    features[1] *= 50
    row_by_row = np.concatenate([model.run(row[None])["bands"] for row in features])
    np.testing.assert_array_equal(model.run(features)["bands"], row_by_row)


def test_batch_dependent_model_runs_one_row_at_a_time(tmp_path):
    inputs = keras.Input((3,))
    network = wrap_core(
        keras.Model(inputs, layers.Dense(1)(inputs)),
        before=lambda x: x - keras.ops.mean(x, axis=0, keepdims=True),
    )
    features, _ = make_examples(8, seed=0)
    write_scalar_run(tmp_path, network, features, np.zeros((8, 1)))
    model = load_model(convert_in_process(tmp_path, "float32", ["onnx"])["onnx"])
    assert not model.manifest.batchable
    assert not model.run(features)["y"].any()


def test_dynamic_mode_uses_a_dense_operator_that_tflite_runtime_has(convert_mixed_run):
    model = schema.ModelT.InitFromPackedBuf(convert_mixed_run("dynamic")["tflite"].content)
    versions = [
        code.version
        for code in model.operatorCodes
        if code.builtinCode == schema.BuiltinOperator.FULLY_CONNECTED
    ]
    assert 1 < max(versions) <= 10


def test_files_run_without_fieldcast(convert_mixed_run):
    row, expected = np.float32([[101325, 40000, 0.31]]), pytest.approx(101725, abs=60)
    files = convert_mixed_run("dynamic")
    run_tflite = Interpreter(model_content=files["tflite"].content).get_signature_runner()
    onnx.checker.check_model(files["onnx"].content, full_check=True)
    session = onnxruntime.InferenceSession(files["onnx"].content)

    assert run_tflite(features=row)["pressão %"].item() == expected
    assert session.run(["pressão %"], {"features": row})[0].item() == expected
    assert '"unit":"Pa"' in session.get_modelmeta().custom_metadata_map["fieldcast_manifest"]


def test_requested_mode_that_degrades_the_model_is_an_error(unscaled_run):
    message = r"unscaled\.tflite: --quantize dynamic failed verification.*MSE"
    with pytest.raises(FieldcastError, match=message):
        convert_in_process(unscaled_run, "dynamic")


def test_int8_with_a_recurrent_layer_is_rejected_before_conversion():
    inputs = keras.Input((3, 1))
    network = wrap_core(keras.Model(inputs, layers.GRU(2)(inputs)))
    with pytest.raises(FieldcastError, match="--quantize dynamic"):
        TfliteWriter(network, ["y"], np.zeros((4, 3, 1), np.float32)).build_graph("int8")


@pytest.mark.parametrize("mode", ["dynamic", "int8"])
def test_quantized_convolutions_are_small_and_accurate(tmp_path, mode):
    set_random_seed(0)
    inputs = keras.Input((8, 8, 3))
    x = layers.Conv2D(64, 3, activation="relu")(layers.Conv2D(64, 3, activation="relu")(inputs))
    core = keras.Model(inputs, layers.Dense(1)(layers.GlobalAveragePooling2D()(x)))
    network = wrap_core(core, before=lambda x: x * (1 / 255))
    rng = np.random.default_rng(0)
    images = np.float32(rng.uniform(0, 255, (200, 8, 8, 3)) * rng.random((200, 1, 1, 3)))
    expected = network.predict(images)["y"]
    observed = expected + rng.normal(0, 3 * expected.std(), expected.shape)
    write_scalar_run(tmp_path, network, images, observed)
    for file in convert_in_process(tmp_path, mode).values():
        assert len(file.content) < 1.4 * core.count_params()
        assert np.abs(load_model(file).run(images)["y"] - expected).mean() < 0.1 * expected.std()
