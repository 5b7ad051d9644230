import pytest

from fieldcast_edge.config.crops import CROPS, Crop


@pytest.mark.parametrize(("day", "expected"), [(20, 0.15), (40, 0.77), (70, 1.19), (95, 0.56)])
def test_coefficient_matches_fao56_example_28(day, expected):
    beans = Crop("annual", (25, 25, 30, 20), (0.15, 1.19, 0.35), 60, 0.45)
    assert beans.get_coefficient(day) == pytest.approx(expected, abs=0.005)


def test_only_annual_crops_grow_roots():
    assert [CROPS["maize"].get_root_depth_cm(day, 100) for day in (0, 50, 140)] == [20, 60, 100]
    assert CROPS["apple"].get_root_depth_cm(0, 100) == 100


def test_only_evergreen_crops_are_irrigated_all_year():
    assert [CROPS[name].is_growing(300) for name in ("maize", "apple", "olive")] == [
        False,
        False,
        True,
    ]
