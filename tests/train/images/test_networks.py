import numpy as np
import pytest

from fieldcast_train.images.networks import build_classifier, make_augmented_examples


def test_published_network_has_1_2_million_parameters():
    assert build_classifier("published", 64, 2).count_params() == pytest.approx(1.2e6, rel=0.02)


def test_augmentation_produces_all_eight_orientations():
    pixels = np.arange(12, dtype=np.uint8).reshape(1, 2, 2, 3)
    examples = make_augmented_examples(pixels, np.zeros(1)).draw(np.random.default_rng(0))
    expected = {
        np.rot90(image, turns).tobytes()
        for image in (pixels[0], pixels[0, ::-1])
        for turns in range(4)
    }
    assert {image.tobytes() for image in examples.inputs[0]} == expected
