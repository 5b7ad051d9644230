import keras
import pytest

from fieldcast_train.fitting.adabelief import AdaBelief


def test_first_step_matches_published_algorithm():
    # m = 0.1 g and s = 0.001 (0.9 g)^2, so after bias correction the step is the rate / 0.9.
    weight = keras.Variable([1.0])
    AdaBelief(learning_rate=0.09).apply([keras.ops.array([5.0])], [weight])
    assert weight.numpy().item() == pytest.approx(0.9, abs=1e-4)
