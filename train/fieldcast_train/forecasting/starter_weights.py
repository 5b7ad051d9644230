"""Load and save the starter models' weights and scalers, from which fine-tuning begins.

A file `<task>.npz` holds unnamed arrays: the summary scaler's offset and scale, then the core's
weights in Keras's order.
"""

from pathlib import Path

import numpy as np
from msgspec import Struct

from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.runtime.manifest import ScalerParameters

STARTER_DIRECTORY = Path(__file__).with_name("starters")


class StarterWeights(Struct, frozen=True):
    """The pretrained state of the default architecture for one task."""

    scalers: dict[str, ScalerParameters]
    weights: list[Floats]


def load_starter(task: str, directory: Path = STARTER_DIRECTORY) -> StarterWeights:
    """Read `<task>.npz` from `directory`."""
    with np.load(directory / f"{task}.npz", allow_pickle=False) as file:
        scaler, *weights = (file[f"arr_{index}"] for index in range(len(file.files)))
    offset, scale = map(tuple, scaler.tolist())
    return StarterWeights(
        scalers={"summary": ScalerParameters(offset=offset, scale=scale)},
        weights=[array.astype(np.float32) for array in weights],
    )


def save_starter(task: str, starter: StarterWeights, directory: Path) -> None:
    """Write `<task>.npz` to `directory`, creating the directory if necessary."""
    scaler = starter.scalers["summary"]
    directory.mkdir(parents=True, exist_ok=True)
    # float16 halves the file, and is still more precise than the exported int8 weights.
    weights = (array.astype(np.float16) for array in starter.weights)
    np.savez_compressed(
        directory / f"{task}.npz", np.array([scaler.offset, scaler.scale]), *weights
    )
