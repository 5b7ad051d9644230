"""The column layout of a feature row."""

from collections.abc import Callable

from msgspec import Struct

from fieldcast_edge.core.hourly import Windows
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.util.arrays import Floats


class FeatureBlock(Struct, frozen=True):
    """A run of `size` adjacent columns.

    Attributes:
        name: Stored in model manifests, so it must not change within a feature set version.
        group: The sensor or data source of the features, as reports label it.
    """

    name: str
    unit: str
    group: str
    size: int = 1


class FeatureSet(Struct, frozen=True, kw_only=True):
    """One version of the features of a forecast task.

    Attributes:
        quantity: The predicted quantity.
        horizon: Number of hours predicted.
        version: Stored in model manifests. Any change to a computed value needs a new version.
        compute: Returns one finite float32 row per window, independent of the rest of the batch.
    """

    quantity: Quantity
    horizon: int
    version: int
    blocks: tuple[FeatureBlock, ...]
    compute: Callable[[Windows], Floats]

    @property
    def size(self) -> int:
        """The number of columns."""
        return sum(block.size for block in self.blocks)

    def get_columns(self, first: str, last: str | None = None) -> slice:
        """Return the columns of the block named `first`, or of blocks `first` through `last`."""
        names = [block.name for block in self.blocks]
        sizes = [block.size for block in self.blocks]
        return slice(sum(sizes[: names.index(first)]), sum(sizes[: names.index(last or first) + 1]))
