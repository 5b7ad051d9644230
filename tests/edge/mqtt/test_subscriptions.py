import itertools
import random

import pytest
from paho.mqtt.client import topic_matches_sub

from fieldcast_edge.mqtt.subscriptions import merge_overlapping_filters

TOPICS = ["/".join(levels) for n in (1, 2, 3, 4) for levels in itertools.product("abc", repeat=n)]


def test_disjoint_filters_are_unchanged():
    filters = {"fieldcast/+/reading", "fieldcast/+/+/input", "fieldcast/_gateway/main/sync", "a/#"}
    assert merge_overlapping_filters(filters) == filters


@pytest.mark.parametrize("seed", range(5))
def test_every_subscribed_topic_matches_exactly_one_merged_filter(seed):
    rng = random.Random(seed)
    for _ in range(40):
        filters = [
            "/".join([*rng.choices("aabb+", k=rng.randint(1, 2)), rng.choice("ab+#")])
            for _ in range(rng.randint(2, 4))
        ]
        merged = merge_overlapping_filters(filters)
        for topic in TOPICS:
            if any(topic_matches_sub(topic_filter, topic) for topic_filter in filters):
                assert sum(topic_matches_sub(other, topic) for other in merged) == 1, filters
