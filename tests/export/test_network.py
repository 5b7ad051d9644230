import numpy as np

from fieldcast_export.network import softplus


def test_softplus_does_not_overflow():
    np.testing.assert_allclose(softplus(np.float32([-200, 0, 200])), [0, np.log(2), 200], 1e-6)
