"""A loaded model, with one interface for all runtimes."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import Manifest


class InferenceEngine(Protocol):
    """An adapter for one runtime library."""

    def run_batch(self, features: Floats, outputs: dict[str, Floats]) -> None:
        """Run each row of `features`, and write its results to the same row of `outputs`."""


class Model:
    """A model that is ready for inference. It is not thread-safe.

    Attributes:
        runtime: Name of the library that runs the model.
    """

    def __init__(
        self, engine: InferenceEngine, manifest: Manifest, runtime: str, source: str
    ) -> None:
        self.manifest = manifest
        self.runtime = runtime
        self._engine = engine
        self._source = source

    def run(self, features: ArrayLike) -> dict[str, Floats]:
        """Run inference. Each row's result is independent of the other rows.

        Args:
            features: Shape (batch, *manifest.shape).

        Returns:
            The outputs by name, each with the batch as its first axis.

        Raises:
            FieldcastError: `features` has the wrong shape, or a value is not finite in float32.
        """
        with np.errstate(over="ignore"):
            rows = np.ascontiguousarray(features, np.float32)
        if rows.shape[1:] != self.manifest.shape:
            raise FieldcastError(
                f"{self._source}: expected rows of shape {self.manifest.shape}, "
                f"not {rows.shape[1:]}."
            )
        # A quantized network maps NaN to plausible outputs instead of propagating it.
        if not np.isfinite(rows).all():
            raise FieldcastError(
                f"{self._source}: an input is NaN, infinite or outside the float32 range."
            )
        outputs = {
            output.name: np.empty((len(rows), *output.shape), np.float32)
            for output in self.manifest.outputs
        }
        self._engine.run_batch(rows, outputs)
        return outputs

    def verify(self) -> None:
        """Run the manifest's check input, and compare the outputs with those recorded at export.

        Raises:
            FieldcastError: An output differs by more than its tolerance, or inference fails.
        """
        try:
            self._compare_check_outputs()
        except (ValueError, KeyError, RuntimeError) as error:
            raise FieldcastError(
                f"{self._source}: the model fails its check input in {self.runtime} ({error}). "
                "Copy the file again, or export it with --quantize float32."
            ) from error

    def _compare_check_outputs(self) -> None:
        check = self.manifest.check
        if check is None:
            raise ValueError("the manifest has no check input")
        features = np.frombuffer(check.input, "<f4").reshape(1, *self.manifest.shape)
        for name, actual in self.run(features).items():
            expected = np.frombuffer(check.outputs[name], "<f4").reshape(actual.shape)
            max_error = float(np.abs(actual - expected).max())
            if not max_error <= check.tolerance[name]:  # this form also rejects NaN
                raise ValueError(f'output "{name}" differs by {max_error:.3g}')
