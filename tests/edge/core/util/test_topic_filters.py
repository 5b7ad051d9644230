"""Topic matching, with paho as the reference."""

from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from fieldcast_edge.core.util.topic_filters import filter_includes


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    levels=st.lists(st.sampled_from(["a", "b", "+"]), min_size=1, max_size=3),
    suffix=st.sampled_from(["", "/#"]),
    topic=st.lists(st.sampled_from(["a", "b", ""]), min_size=1, max_size=4).map("/".join),
)
def test_filter_includes_agrees_with_paho(levels, suffix, topic):
    topic_filter = "/".join(levels) + suffix
    assert filter_includes(topic_filter, topic) == topic_matches_sub(topic_filter, topic)
