from fieldcast_train.yields.data.preprocessing import prepare_panel
from tests.support.task_samples import make_yearly_table


def test_outliers_are_listed_and_excluded(build_panel):
    frame = make_yearly_table()
    frame.loc[3, "yield"], frame.loc[40, "heat"] = 900, 250
    prepared = prepare_panel(build_panel(frame), {})
    assert prepared.outliers[["column", "region", "year"]].to_numpy().tolist() == [
        ["yield", "r0", 2003],
        ["heat", "r2", 2010],
    ]
    assert prepared.panel.observed.max() < 20
    assert prepared.encoder.numeric_inputs[0].value_range[1] < 20
