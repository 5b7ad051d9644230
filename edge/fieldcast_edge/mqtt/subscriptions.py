"""Rewrites topic filters so that no topic matches more than one of them."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest

from fieldcast_edge.core.util.topic_filters import TopicFilterSet, has_wildcard

_Levels = list[str]


def merge_overlapping_filters(filters: Iterable[str]) -> set[str]:
    """Return disjoint filters that match at least every topic that `filters` match.

    Mosquitto sends an MQTT 5 client one copy of a message for each matching subscription, which
    would count an untimestamped rain tip twice. Filters that overlap partially are replaced by a
    broader one: `farm/+/rain` and `farm/north/+` become `farm/+/+`.
    """
    while True:
        filters = TopicFilterSet(filters).get_minimal_filters()
        pair = _find_overlap([text.split("/") for text in filters if has_wildcard(text)], 0)
        if pair is None:
            return set(filters)
        filters.append(_generalize_filters(*pair))


def _find_overlap(group: list[_Levels], depth: int) -> tuple[_Levels, _Levels] | None:
    """Return two filters that match a common topic, given that all agree before `depth`."""
    if len(group) < 2:
        return None
    by_level: defaultdict[str | None, list[_Levels]] = defaultdict(list)
    for levels in group:
        by_level[levels[depth] if depth < len(levels) else None].append(levels)
    if multi_level := by_level.pop("#", None):
        return multi_level[0], next(levels for levels in group if levels is not multi_level[0])
    if len(ended := by_level.pop(None, [])) > 1:
        return ended[0], ended[1]
    single_level = by_level.pop("+", [])
    for subgroup in by_level.values() or [[]]:
        if pair := _find_overlap(subgroup + single_level, depth + 1):
            return pair
    return None


def _generalize_filters(first: _Levels, second: _Levels) -> str:
    levels = []
    for first_level, second_level in zip_longest(first, second, fillvalue="#"):
        if "#" in (first_level, second_level):
            levels.append("#")
            break
        levels.append(first_level if first_level == second_level else "+")
    return "/".join(levels)
