import pytest

from fieldcast_edge import runtime
from fieldcast_edge.answers import Answerer
from fieldcast_train.images.predict import predict_image
from tests.support.task_samples import make_image


@pytest.mark.parametrize("model_format", ["tflite", "onnx"])
def test_each_image_in_a_zip_gets_a_row(image_files, model_format, write_zip):
    members = {
        "day/a.JPG": make_image("weed", 1000, (640, 480), "JPEG"),
        "day/b.png": make_image("bare", 1001),
        "day/c.png": b"nothing",
        "__MACOSX/day/._a.JPG": b"",
        "notes.txt": b"",
    }
    model = runtime.load(image_files[model_format])
    predictions = predict_image(model, [write_zip(members)])
    assert list(predictions["id"]) == ["a.JPG", "b.png", "c.png"]
    assert list(predictions["label"][:2]) == ["weed", "bare"]
    assert predictions["weed"][0] > 0.5 > predictions["weed"][1]
    assert predictions.loc[2, ["label", "weed"]].isna().all()
    assert "not a JPEG or PNG" in predictions["problem"][2]
    answer = Answerer(model).answer(members["day/a.JPG"])
    assert answer.probabilities["label"]["weed"] == pytest.approx(predictions["weed"][0], abs=1e-6)
