import numpy as np

from fieldcast_edge.answers.seasons import compute_season_bounds, compute_step_means


def test_season_across_new_year_belongs_to_its_end_year():
    bounds = np.ravel(compute_season_bounds([2021], 274, 181)).astype("datetime64[D]")
    assert bounds.astype(str).tolist() == ["2020-09-30", "2021-07-01"]  # 2020 is a leap year


def test_step_means_interpolate_short_gaps_and_leave_long_gaps_nan():
    days = np.array([*range(30), *range(60, 90)], float)
    (means,) = compute_step_means(days, days, start=np.array([0.0]), end=np.array([180.0]))
    assert means[:8].tolist() == [7, 22, 37, 52, 67, 82, 82, 82]
    assert np.isnan(means[8:]).all()
