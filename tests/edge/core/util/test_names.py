import pytest

from fieldcast_edge.core.util.names import find_closest_match, is_valid_name


@pytest.mark.parametrize("name", ["north", "Block 3.a", "Südhang", "खेत", "สวนทุเรียน", "果园"])
def test_names_in_any_script_are_valid(name):
    assert is_valid_name(name)


@pytest.mark.parametrize("name", ["", "_a", "a/b", "a+", "é#", "\u0301a", "Su\u0308d", "a" * 65])
def test_wildcards_separators_and_decomposed_accents_are_invalid(name):
    assert not is_valid_name(name)


def test_closest_match_ignores_case_and_respects_the_cutoff():
    assert find_closest_match("NORHT", ["North", "south"]) == "North"
    assert find_closest_match("xyz", ["North"], cutoff=0.3) is None
