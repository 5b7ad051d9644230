"""The AdaBelief optimizer (Zhuang et al., 2020), which Keras does not provide."""

from typing import Any

import keras
from keras import ops


class AdaBelief(keras.optimizers.Adam):
    """Adam whose second moment is the gradient's variance about its moving average."""

    def __init__(self, epsilon: float = 1e-14, **options: Any) -> None:
        super().__init__(epsilon=epsilon, **options)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        """Update both moment estimates, then apply one bias-corrected step to `variable`."""
        index = self._get_variable_index(variable)
        gradient = ops.convert_to_tensor(gradient, sparse=False)
        step_count = ops.cast(self.iterations + 1, variable.dtype)
        mean = self.beta_1 * self._momentums[index] + (1 - self.beta_1) * gradient
        squared_deviation = ops.square(gradient - mean)
        variance = self.beta_2 * self._velocities[index] + (1 - self.beta_2) * squared_deviation
        variance += self.epsilon
        self.assign(self._momentums[index], mean)
        self.assign(self._velocities[index], variance)
        standard_deviation = ops.sqrt(variance / (1 - self.beta_2**step_count)) + self.epsilon
        update = mean / (1 - self.beta_1**step_count) / standard_deviation
        self.assign_sub(variable, ops.cast(learning_rate, variable.dtype) * update)
