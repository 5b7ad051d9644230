"""Water retention of the USDA soil texture classes."""

from typing import Literal

Texture = Literal[
    "sand",
    "loamy sand",
    "sandy loam",
    "loam",
    "silt loam",
    "silt",
    "sandy clay loam",
    "clay loam",
    "silty clay loam",
    "sandy clay",
    "silty clay",
    "clay",
]

# (field capacity, wilting point) in m3/m3, from Saxton and Rawls (2006), table 3.
WATER_RETENTION: dict[Texture, tuple[float, float]] = {
    "sand": (0.10, 0.05),
    "loamy sand": (0.12, 0.05),
    "sandy loam": (0.18, 0.08),
    "loam": (0.28, 0.14),
    "silt loam": (0.31, 0.11),
    "silt": (0.30, 0.06),
    "sandy clay loam": (0.27, 0.17),
    "clay loam": (0.36, 0.22),
    "silty clay loam": (0.38, 0.22),
    "sandy clay": (0.36, 0.25),
    "silty clay": (0.41, 0.27),
    "clay": (0.42, 0.30),
}

# Most crops are unstressed until half of the water above the wilting point is depleted.
DEFAULT_DEPLETION_FRACTION = 0.5

# An index probe locates the soil between two thresholds, but does not measure the volume of water
# between them. The default is a light soil, because a later run can make up for one that was too
# short, while one that was too long cannot be undone.
DEFAULT_INDEX_TEXTURE: Texture = "sandy loam"
