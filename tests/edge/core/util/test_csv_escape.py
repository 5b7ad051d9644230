from hypothesis import given, settings
from hypothesis import strategies as st

from fieldcast_edge.core.util.csv_escape import escape_formula, unescape_formula


@settings(derandomize=True)
@given(st.text("=+-@' \t\ra1", max_size=6))
def test_escaped_text_is_never_a_formula_and_round_trips(text):
    cell = escape_formula(text)
    assert not cell.lstrip(" ").startswith(("=", "+", "-", "@"))
    assert not cell.startswith(("\t", "\r"))
    assert unescape_formula(cell) == text
