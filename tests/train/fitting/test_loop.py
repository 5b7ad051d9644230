import keras
import numpy as np
import pytest
from keras import layers
from sklearn.metrics import mean_pinball_loss

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.fitting.loop import (
    ExampleGenerator,
    Examples,
    FitConfig,
    compute_class_weights,
    compute_pinball_loss,
    fit_model,
    set_random_seed,
)

X = np.random.default_rng(0).normal(size=(100, 1)).astype(np.float32)


def build_linear_model(dropout=0.0):
    x = keras.Input((1,))
    return keras.Model(x, layers.Dense(1, kernel_initializer="zeros")(layers.Dropout(dropout)(x)))


def get_slope(model):
    return model.get_weights()[0].item()


def test_early_stopping_restores_best_weights():
    model = build_linear_model()
    config = FitConfig(learning_rate=0.02, patience=6, schedule="plateau")
    curves = fit_model(model, "mse", Examples(X, 3 * X), Examples(X, X), config, label=None)

    # Training moves the slope from 0 towards 3, and validation is best as it passes 1.
    assert get_slope(model) == pytest.approx(1, abs=0.06)
    assert len(curves.validation) == curves.best_epoch + 6
    assert curves.best_validation_loss == min(curves.validation)
    assert curves.learning_rate[-1] == pytest.approx(0.02 / 4)


def test_initial_weights_are_kept_when_no_epoch_improves():
    model = build_linear_model()
    curves = fit_model(model, "mse", Examples(X, X), Examples(X, -X), FitConfig(), label=None)
    assert (curves.best_epoch, get_slope(model)) == (0, 0)


def test_seed_makes_fit_on_generated_examples_reproducible():
    def draw_examples(rng):
        x = rng.normal(size=(50, 1)).astype(np.float32)
        return Examples(x, x)

    def fit_with_seed(seed):
        set_random_seed(seed)
        config = FitConfig(epochs=3, schedule="one_cycle", seed=seed)
        generator = ExampleGenerator(draw_examples, draws_per_epoch=2)
        return fit_model(
            build_linear_model(0.5), "mse", generator, None, config, label=None
        ).training

    assert fit_with_seed(1) == fit_with_seed(1) != fit_with_seed(2)


def test_class_weights_balance_a_rare_class():
    labels = np.float32(np.arange(100) < 10)
    examples = Examples(0 * X, labels[:, None], compute_class_weights(labels))
    model, config = build_linear_model(), FitConfig(batch_size=100, learning_rate=0.05)
    fit_model(model, "mse", examples, examples, config, label=None)
    assert model.get_weights()[1].item() == pytest.approx(0.5, abs=0.03)


def test_nan_loss_raises_error():
    training, validation = Examples(X, X * np.nan), Examples(X, X)
    with pytest.raises(FieldcastError, match="not a number"):
        fit_model(build_linear_model(), "mse", training, validation, FitConfig(), label=None)


def test_pinball_loss_matches_scikit_learn_and_ignores_nan():
    observed = np.float32([[1, 4, np.nan]])
    bands = np.float32([[[0, 1, 9], [2, 2, 9], [3, 3, 9]]])
    quantile_losses = [
        mean_pinball_loss(observed[0, :2], band[:2], alpha=level)
        for band, level in zip(bands[0], (0.1, 0.5, 0.9), strict=True)
    ]
    expected = np.mean(quantile_losses) * 2 / 3
    assert float(compute_pinball_loss(observed, bands)[0]) == pytest.approx(expected)
