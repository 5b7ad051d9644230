"""A median for the daemon: `statistics` loads OpenSSL (3 MiB), and `numpy.median` `numpy.ma`."""

from collections.abc import Iterable


def compute_median(values: Iterable[float]) -> float:
    """Return the median of one or more values."""
    ordered = sorted(values)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
