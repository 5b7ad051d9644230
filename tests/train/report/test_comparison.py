import numpy as np
import pytest

from fieldcast_train.report.comparison import Conclusion, compare_losses


def compare_random_losses(seed, block_count, true_ratio):
    """Compare losses whose level varies far more between blocks than between the two models."""
    rng = np.random.default_rng(seed)
    levels = rng.lognormal(0, 0.5, block_count)
    losses, reference_losses = levels * rng.lognormal(0, 0.2, (2, block_count))
    blocks = np.arange(block_count).repeat(20)
    return compare_losses(true_ratio * losses[blocks], reference_losses[blocks], blocks)


@pytest.mark.parametrize("block_count", [3, 5, 12, 50])
def test_equal_models_are_rarely_called_better(block_count):
    conclusions = [compare_random_losses(seed, block_count, 1).conclusion for seed in range(200)]
    assert conclusions.count(Conclusion.BETTER) <= 20  # nominally 5% of 200


@pytest.mark.parametrize(
    ("block_count", "true_ratio", "expected"),
    [
        (50, 0.8, Conclusion.BETTER),
        (400, 1, Conclusion.NO_BETTER),
        (50, 1.5, Conclusion.NO_BETTER),
        (2, 0.1, Conclusion.TOO_LITTLE_DATA),
        (3, 0.95, Conclusion.TOO_LITTLE_DATA),
        (100_000, 0.99, Conclusion.NO_BETTER),  # significant, but within quantization error
    ],
)
def test_conclusion_follows_gain_and_sample_size(block_count, true_ratio, expected):
    assert compare_random_losses(0, block_count, true_ratio).conclusion is expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("loss", "reference_loss", "expected"),
    [(0, 0, Conclusion.NO_BETTER), (1, 0, Conclusion.NO_BETTER), (0, 1, Conclusion.BETTER)],
)
def test_zero_losses_give_a_conclusion(loss, reference_loss, expected):
    comparison = compare_losses(np.full(50, loss), np.full(50, reference_loss), np.arange(50))
    assert comparison.conclusion is expected
