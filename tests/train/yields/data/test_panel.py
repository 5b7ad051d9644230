import pandas as pd
import pytest

from fieldcast_edge.errors import FieldcastError
from tests.support.task_samples import make_yearly_table


def test_duplicate_rows_are_averaged(build_panel):
    frame = make_yearly_table()
    panel = build_panel(pd.concat([frame, frame.assign(heat=frame["heat"] + 2)]))
    assert panel.numeric["heat"][:, 0] == pytest.approx(frame["heat"] + 1)


def test_same_named_counties_in_two_states_are_not_averaged(build_panel):
    frame = pd.concat(
        [make_yearly_table().assign(state="IA"), make_yearly_table(seed=1).assign(state="IL")]
    )
    with pytest.raises(FieldcastError, match=r'--column "region=region\+state"'):
        build_panel(frame)
    assert len(build_panel(frame, columns={"region": "region+state"}).observed) == len(frame)


def test_winter_crop_uses_months_of_the_previous_year(build_panel):
    months = [(year, month) for year in (2019, 2020) for month in range(1, 13)]
    panel = build_panel(
        pd.DataFrame({"field": "a", "season": ["2019/20"], "yield": 7.5}),
        pd.DataFrame({"field": ["a"], "sowing date": "2019-10-01", "eos": 273}),
        pd.DataFrame(months, columns=["YEAR", "MO"]).assign(T2M=range(24)),
    )
    assert panel.numeric["T2M"].tolist() == [list(range(9, 21))]


def test_column_may_span_files_unless_they_conflict(build_panel):
    frame = make_yearly_table()
    yields, heat = frame.drop(columns="heat"), frame.drop(columns="yield")
    panel = build_panel(yields, heat[:40], heat[40:])
    assert panel.numeric["heat"][:, 0] == pytest.approx(frame["heat"])
    with pytest.raises(FieldcastError, match='both have a column "heat"'):
        build_panel(yields, heat, heat.assign(heat=0.5))


def test_file_that_matches_no_region_is_rejected(build_panel):
    soil = pd.DataFrame({"region": ["x", "y"], "awc": [1.5, 2.5]})
    with pytest.raises(FieldcastError, match='no value of "awc"'):
        build_panel(make_yearly_table(), soil)
