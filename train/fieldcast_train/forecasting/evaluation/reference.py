"""Load the model that a forecaster is compared with: the one that would run otherwise."""

from dataclasses import dataclass
from pathlib import Path

from fieldcast_edge import runtime
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.forecaster.model import STARTER_DIRECTORY
from fieldcast_edge.runtime import Model

STARTER_LABEL = "the starter"


@dataclass(frozen=True)
class ReferenceForecaster:
    """A forecaster, with its name in score tables and verdicts."""

    label: str
    forecaster: Forecaster


def load_compared_model(path: str | Path, task: str) -> Model:
    """Load the `--compare` model, and raise FieldcastError unless its task is `task`."""
    model = runtime.load(Path(path))
    if model.manifest.task != task:
        raise FieldcastError(
            f"--compare {path}: its task is {model.manifest.task}, not {task}. "
            "Compare two models of the same task."
        )
    return model


def load_reference(task: str, compare: str | Path | None) -> ReferenceForecaster:
    """Return the `compare` model, or the gateway's starter model if that is None."""
    if compare is None:
        starter = runtime.load(STARTER_DIRECTORY / f"{task}.tflite")
        return ReferenceForecaster(STARTER_LABEL, Forecaster(starter))
    model = load_compared_model(compare, task)
    return ReferenceForecaster(model.manifest.id, Forecaster(model))
