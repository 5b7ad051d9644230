"""Training and evaluation steps as TensorFlow graphs.

For small networks `Model.fit` spends most of its time in Python between batches, so one graph
call here runs many batches.
"""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from numpy.typing import NDArray

from fieldcast_export.network import Tensor

# Keys "inputs", "targets" and optionally "weights", each a nest of arrays with a row per example.
type ArrayTree = dict[str, Any]

_EVALUATION_BATCH_SIZE = 512

# TensorFlow counts traces per function, not per model, and warns of retracing at the fifth fit.
tf.get_logger().setLevel("ERROR")


class CompiledSteps:
    """The compiled training and evaluation functions of one model and optimizer."""

    def __init__(
        self,
        model: keras.Model,
        optimizer: keras.optimizers.Optimizer,
        *,
        loss: Any,
        loss_weights: Any,
        jit: bool,
    ) -> None:
        """Build `optimizer` for `model`. `loss` and `loss_weights` are as in `fit_model`."""
        optimizer.build(model.trainable_variables)
        self._model, self._optimizer = model, optimizer
        self._loss, self._loss_weights = loss, loss_weights or 1.0
        self._compiled_step = tf.function(self._train_batch, jit_compile=jit, autograph=False)
        self._compiled_loop = tf.function(self._run_batches, reduce_retracing=True, autograph=False)
        self._compiled_loss = tf.function(
            self._compute_loss, reduce_retracing=True, autograph=False
        )

    def train(
        self, arrays: ArrayTree, batch_rows: NDArray[np.int64], learning_rates: NDArray[Any]
    ) -> float:
        """Take one optimizer step per batch, and return the mean training loss.

        Args:
            batch_rows: (batches, batch size) row indices into `arrays`.
            learning_rates: (batches,) learning rate of each step.
        """
        return float(self._compiled_loop(arrays, batch_rows, learning_rates.astype(np.float32)))

    def evaluate(self, arrays: ArrayTree, row_count: int) -> float:
        """Return the mean loss over all `row_count` rows of `arrays`, in inference mode."""
        batch_count = math.ceil(row_count / _EVALUATION_BATCH_SIZE)
        total_loss = sum(
            float(self._compiled_loss(_select_rows(arrays, rows))) * len(rows)
            for rows in np.array_split(np.arange(row_count), batch_count)
        )
        return total_loss / row_count

    def _compute_loss(self, batch: ArrayTree, training: bool = False) -> Tensor:
        outputs = self._model(batch["inputs"], training=training)
        total_loss = sum(self._model.losses)
        for name, output in outputs.items() if isinstance(outputs, dict) else [(None, outputs)]:
            loss_function = keras.losses.get(_get_for_output(self._loss, name))
            if isinstance(loss_function, keras.losses.Loss):
                loss_function = loss_function.call  # without the reduction over examples
            losses = loss_function(_get_for_output(batch["targets"], name), output)
            losses = ops.mean(ops.reshape(losses, (ops.shape(output)[0], -1)), axis=1)
            weights = ops.cast(_get_for_output(batch.get("weights", 1.0), name, 1.0), "float32")
            output_weight = _get_for_output(self._loss_weights, name, 1.0)
            total_loss += output_weight * ops.mean(losses * weights)
        return total_loss

    def _train_batch(self, batch: ArrayTree, learning_rate: Tensor) -> Tensor:
        self._optimizer.learning_rate.assign(learning_rate)
        weights = self._model.trainable_weights
        with tf.GradientTape() as tape:
            loss = self._compute_loss(batch, training=True)
        self._optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    def _run_batches(self, arrays: ArrayTree, batch_rows: Tensor, learning_rates: Tensor) -> Tensor:
        def run_batch(index: Tensor, total_loss: Tensor) -> tuple[Tensor, Tensor]:
            batch = tf.nest.map_structure(lambda array: tf.gather(array, batch_rows[index]), arrays)
            return index + 1, total_loss + self._compiled_step(batch, learning_rates[index])

        batch_count = tf.shape(batch_rows)[0]
        _, total_loss = tf.while_loop(
            lambda index, _: index < batch_count, run_batch, (0, 0.0), parallel_iterations=1
        )
        return total_loss / tf.cast(batch_count, tf.float32)


def _get_for_output(setting: Any, output_name: str | None, default: Any = None) -> Any:
    """Resolve a setting that is either shared by all outputs or a dict keyed by output name."""
    return setting.get(output_name, default) if isinstance(setting, dict) else setting


def _select_rows(arrays: ArrayTree, rows: NDArray[np.int64]) -> Any:
    return tf.nest.map_structure(lambda array: array[rows], arrays)
