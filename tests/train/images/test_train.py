import pandas as pd
import pytest

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.images.train import train_image
from tests.support.task_samples import write_images


def test_minority_class_is_learned_and_test_set_is_stratified(image_result):
    assert image_result.scores["balanced accuracy"]["label", "network"] == 1
    labels = pd.read_csv(image_result.report.parent / "held-out.csv")["label"]
    assert labels.value_counts().to_dict() == {"bare": 20, "weed": 5}


def test_report_lists_corrupt_and_duplicate_images(image_result):
    page = image_result.report.read_text()
    assert "Excluded photos/weed/truncated.png: the image is corrupt" in page
    assert "Excluded 1 duplicate" in page


@pytest.mark.parametrize(
    ("counts", "message"), [({"bare": 9}, "one class"), ({"bare": 9, "weed": 2}, '"weed" has 2')]
)
def test_too_few_classes_or_images_are_rejected(counts, message, tmp_path):
    with pytest.raises(FieldcastError, match=message):
        train_image(write_images(tmp_path / "photos", counts), tmp_path / "run")
