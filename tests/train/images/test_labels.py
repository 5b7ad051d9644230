import pandas as pd
import pytest

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.images.dataset import build_image_ids, open_image_dataset
from fieldcast_train.images.labels import assign_labels


@pytest.mark.parametrize("names", [["7.png", "8.png"], [7, 8], ["C:\\x\\7.PNG", "./set/8.png"]])
def test_labels_match_with_or_without_extension_and_directory(names, write_zip, tmp_path):
    pd.DataFrame({"ripe": [1, 0], "file": names}).to_csv(tmp_path / "labels.csv", index=False)
    archive = write_zip({f"set/{number}.png": b"" for number in (6, 7, 8)})
    with open_image_dataset([archive]) as images:
        labelled = assign_labels(images, tmp_path / "labels.csv", target=None)
    assert labelled.target == "ripe"
    assert build_image_ids(labelled.images) == ["7.png", "8.png"]
    assert labelled.classes == ["1", "0"]
    assert labelled.notes == ["Excluded 1 images that have no label in labels.csv."]


def test_label_that_matches_two_images_is_rejected(write_zip, tmp_path):
    (tmp_path / "labels.csv").write_text("id,kind\n1.png,a\n")
    with open_image_dataset([write_zip({"x/1.png": b"", "y/1.png": b""})]) as images:
        assert build_image_ids(images) == ["x/1.png", "y/1.png"]
        with pytest.raises(FieldcastError, match="line 2: matches both"):
            assign_labels(images, tmp_path / "labels.csv", target=None)
