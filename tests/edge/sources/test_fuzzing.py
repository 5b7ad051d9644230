"""Invariants that hold for any message."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldcast_edge.core.quantities import QUANTITY_BY_KEY, QUANTITY_SPECS
from tests.edge.sources import fuzzing
from tests.edge.sources.examples import decode_messages, make_message

quick_settings = settings(derandomize=True, max_examples=200, deadline=None)
valid_values = st.fixed_dictionaries(
    {},
    optional={
        quantity: st.floats(spec.minimum, spec.maximum)
        for quantity, spec in QUANTITY_SPECS.items()
        if quantity.key in QUANTITY_BY_KEY
    },
)


@pytest.fixture(scope="module")
def target():
    return fuzzing.FuzzTarget()


@pytest.mark.parametrize("seed", range(3))
def test_mutated_messages_preserve_invariants(seed):
    assert fuzzing.run_fuzzer(seed, 2000) > 500


@quick_settings
@given(corpus_entry=st.sampled_from(fuzzing.CORPUS), payload=st.binary(max_size=60))
def test_arbitrary_bytes_yield_valid_readings_or_none(target, corpus_entry, payload):
    source, message = corpus_entry
    target.check_message(source, make_message(message.topic, payload))


@quick_settings
@given(valid_values)
def test_valid_native_values_are_decoded_exactly(values):
    payload = {quantity.key: value for quantity, value in values.items()}
    (decoded,) = decode_messages("", make_message("fieldcast/a/reading", payload))
    assert [reading.values for reading in decoded.readings] == ([values] if values else [])
