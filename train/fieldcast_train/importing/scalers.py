"""Load scikit-learn scalers without executing code from the file."""

import copy
import io
import pickle
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from joblib import numpy_pickle
from sklearn.base import clone
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_export.run_directory import summarize_error

type ScalerArgument = Path | str | StandardScaler | MinMaxScaler | RobustScaler | MaxAbsScaler

_SCALER_CLASSES = {
    cls.__name__: cls for cls in (StandardScaler, MinMaxScaler, RobustScaler, MaxAbsScaler)
}
_SUPPORTED_SCALERS = "StandardScaler, MinMaxScaler, RobustScaler or MaxAbsScaler"
_MAX_FILE_BYTES = 16 * 2**20  # after decompression
# What pickles of NumPy arrays and scalars refer to. NumPy 1 names these modules "numpy.core".
_NUMPY_GLOBALS = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


@dataclass(frozen=True, kw_only=True)
class Scaler:
    """A fitted scaler, which computes `(values - offset) / scale` for each column.

    Attributes:
        source: The option and file name, for error messages.
        estimator: The scikit-learn object, without feature names.
        feature_names: The column names that it was fitted with, or None.
    """

    source: str
    estimator: Any
    feature_names: list[str] | None
    offset: Doubles
    scale: Doubles

    @classmethod
    def from_estimator(cls, estimator: Any, source: str) -> Scaler:
        """Extract the parameters of a fitted scaler. `estimator` is not modified."""
        estimator = copy.copy(estimator)
        names = vars(estimator).pop("feature_names_in_", None)
        fitted_arrays = (vars(estimator).get(name) for name in ("scale_", "mean_", "center_"))
        sizes = [np.size(array) for array in fitted_arrays if array is not None]
        if not sizes:
            raise FieldcastError(f"{source}: the scaler is not fitted. Save it after fit().")
        offset, shifted = estimator.inverse_transform(np.repeat([[0.0], [1.0]], sizes[0], axis=1))
        if not (np.isfinite(shifted - offset) & (shifted > offset)).all():
            raise FieldcastError(f"{source}: the scaler's parameters are not finite. Fit it again.")
        return cls(
            source=source,
            estimator=estimator,
            feature_names=None if names is None else [str(name) for name in names],
            offset=offset,
            scale=shifted - offset,
        )

    @property
    def column_count(self) -> int:
        """The number of columns that the scaler was fitted to."""
        return len(self.offset)

    @property
    def clip_range(self) -> tuple[float, float] | None:
        """The limits of the scaled values if the scaler has `clip=True`, and otherwise None."""
        if not getattr(self.estimator, "clip", False):
            return None
        low, high = getattr(self.estimator, "feature_range", (-1, 1))
        return float(low), float(high)

    @property
    def typical_range(self) -> Doubles | None:
        """The (2, columns) limits that the training data spans, or None without centring."""
        if isinstance(self.estimator, MinMaxScaler):
            limits = self.estimator.feature_range
        elif self.offset.any():
            limits = (-1.5, 1.5)
        else:
            return None
        return np.asarray(self.offset + np.outer(limits, self.scale))

    def fit_like(self, values: Doubles) -> Scaler:
        """Fit a scaler with the same class and options to (rows, columns) `values`."""
        with warnings.catch_warnings(action="ignore"):
            return Scaler.from_estimator(clone(self.estimator).fit(values), self.source)

    def select_columns(self, indices: Sequence[int]) -> Scaler:
        """Return a scaler for these columns. An index may be repeated."""
        estimator = copy.copy(self.estimator)
        for name, value in vars(self.estimator).items():
            if isinstance(value, np.ndarray) and value.shape == (self.column_count,):
                setattr(estimator, name, value[list(indices)])
        estimator.n_features_in_ = len(indices)
        return Scaler.from_estimator(estimator, self.source)


def load_scaler(scaler: ScalerArgument, option: str) -> Scaler:
    """Load a joblib or pickle file, or accept a scaler in memory.

    Args:
        option: The name of the command-line option, for error messages.

    Raises:
        FieldcastError: The file is invalid, or refers to anything but a scaler and NumPy arrays.
    """
    if not isinstance(scaler, str | Path):
        if type(scaler) not in _SCALER_CLASSES.values():
            raise FieldcastError(
                f"{option}: {type(scaler).__name__} is not supported. Use {_SUPPORTED_SCALERS}."
            )
        return Scaler.from_estimator(scaler, option)
    source = f"{option} {scaler}"
    try:
        return Scaler.from_estimator(_unpickle_scaler(Path(scaler), source), source)
    except FieldcastError:
        raise
    except OSError as error:
        raise FieldcastError(f"{source}: {error.strerror or error}.") from error
    except Exception as error:  # a corrupt pickle can raise almost any exception
        raise FieldcastError(
            f"{source}: not a readable scaler file ({summarize_error(error)}). "
            "Save the fitted scaler with joblib.dump or pickle.dump."
        ) from error


class _PickledScaler:
    """Receives a scaler's attributes, so that unpickling calls no scikit-learn code."""


class _ScalerUnpickler(numpy_pickle.NumpyUnpickler):
    """Reads joblib and plain pickle data, and resolves only scalers and NumPy arrays.

    joblib 1.6 and later apply `find_class` to the nested pickles of object arrays too.
    """

    def __init__(self, content: bytes, source: str) -> None:
        super().__init__("", io.BytesIO(content), ensure_native_byte_order=True)
        self._source = source

    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on the classes that it names, so it gets disposable ones.
        if module.startswith("sklearn.preprocessing") and name in _SCALER_CLASSES:
            return type(name, (_PickledScaler,), {})
        if (module.removeprefix("sklearn.externals."), name) == (
            "joblib.numpy_pickle",
            "NumpyArrayWrapper",
        ):
            return type(name, (numpy_pickle.NumpyArrayWrapper,), {})
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 stores bytes
            return lambda text, encoding: str.encode(text, "latin-1")
        if (numpy_module := module.replace("numpy.core.", "numpy._core."), name) in _NUMPY_GLOBALS:
            return pickle.Unpickler(io.BytesIO()).find_class(numpy_module, name)
        raise FieldcastError(
            f"{self._source}: refers to {module[:80]}.{name[:80]}, which is not allowed. The file "
            f"may contain only one {_SUPPORTED_SCALERS}, with its NumPy arrays."
        )


def _unpickle_scaler(path: Path, source: str) -> Any:
    """Return a new scikit-learn scaler with the parameters and fitted attributes in `path`."""
    with (
        path.open("rb") as file,
        numpy_pickle._validate_fileobject_and_memmap(file, str(path)) as (decompressed, _),
    ):
        content = decompressed.read(_MAX_FILE_BYTES + 1)
    if len(content) > _MAX_FILE_BYTES:
        raise FieldcastError(f"{source}: a scaler file has at most {_MAX_FILE_BYTES >> 20} MiB.")
    pickled = _ScalerUnpickler(content, source).load()
    if not isinstance(pickled, _PickledScaler):
        raise FieldcastError(
            f"{source}: contains a {type(pickled).__name__}. Save one {_SUPPORTED_SCALERS} by "
            "itself."
        )
    estimator = _SCALER_CLASSES[type(pickled).__name__]()
    parameter_names = set(estimator.get_params())
    for name, value in vars(pickled).items():
        if name in parameter_names or (name.endswith("_") and not name.startswith("_")):
            setattr(estimator, name, value)
    return estimator
