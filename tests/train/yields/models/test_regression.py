import pytest
from statsmodels.formula.api import ols

from fieldcast_train.yields.data.preprocessing import prepare_panel
from fieldcast_train.yields.models.regression import estimate_coefficients
from tests.support.task_samples import make_yearly_table


def test_coefficients_match_a_fixed_effects_regression(build_panel):
    frame = make_yearly_table()
    coefficients = estimate_coefficients(prepare_panel(build_panel(frame), {}))
    heat = coefficients.set_index("input").loc["heat"]

    reference = ols("Q('yield') ~ heat + year + C(region)", frame).fit(
        cov_type="cluster", cov_kwds={"groups": frame["year"]}, use_t=True
    )
    values = frame[["heat", "yield"]]
    anomalies = values - values.groupby(frame["region"]).transform("mean")
    scale = anomalies["heat"].std() / anomalies["yield"].std()
    expected_interval = list(reference.conf_int().loc["heat"] * scale)
    assert heat["coefficient"] == pytest.approx(reference.params["heat"] * scale, rel=1e-3)
    assert [heat["from"], heat["to"]] == pytest.approx(expected_interval, abs=0.01)
