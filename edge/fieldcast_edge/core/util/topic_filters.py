"""Validation and matching of MQTT topic filters."""

from collections.abc import Iterable


def has_wildcard(topic_filter: str) -> bool:
    """Return whether `topic_filter` contains `+` or `#`."""
    return "+" in topic_filter or "#" in topic_filter


def is_valid_filter(text: str) -> bool:
    """Return whether `text` is printable, each wildcard fills a level, and `#` is only last."""
    *levels, last_level = text.split("/")
    return (
        bool(text)
        and text.isprintable()
        and all(level == "+" or not has_wildcard(level) for level in levels)
        and (last_level in ("+", "#") or not has_wildcard(last_level))
    )


def filter_includes(topic_filter: str, topic: str) -> bool:
    """Return whether `topic_filter` matches `topic`.

    Args:
        topic: A topic, or another filter. A filter is included if all of its topics are.
    """
    filter_levels, topic_levels = topic_filter.split("/"), topic.split("/")
    for index, level in enumerate(filter_levels):
        if level == "#":
            return True
        if index == len(topic_levels):
            return False
        if topic_levels[index] == "#" or level not in ("+", topic_levels[index]):
            return False
    return len(filter_levels) == len(topic_levels)


class TopicFilterSet:
    """A set of topic filters, indexed so that a lookup stays fast with thousands of them."""

    def __init__(self, topic_filters: Iterable[str]) -> None:
        self._filters = dict.fromkeys(topic_filters)
        self._wildcard_filters_by_first_level: dict[str, list[str]] = {}
        for topic_filter in filter(has_wildcard, self._filters):
            first_level = topic_filter.partition("/")[0]
            self._wildcard_filters_by_first_level.setdefault(first_level, []).append(topic_filter)

    def find_matching(self, topic: str) -> list[str]:
        """Return the filters that include `topic`, which may itself be a filter."""
        matches = [topic] if topic in self._filters else []
        for first_level in dict.fromkeys((topic.partition("/")[0], "+", "#")):
            for topic_filter in self._wildcard_filters_by_first_level.get(first_level, ()):
                if topic_filter != topic and filter_includes(topic_filter, topic):
                    matches.append(topic_filter)
        return matches

    def get_minimal_filters(self) -> list[str]:
        """Return the filters that no other filter includes.

        Subscribe to these only: a broker may deliver one copy of a message per matching filter.
        """
        return [
            topic_filter
            for topic_filter in self._filters
            if len(self.find_matching(topic_filter)) == 1
        ]
