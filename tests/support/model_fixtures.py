"""Session fixtures for trained runs and their model files. Imports are lazy: TensorFlow is slow."""

from functools import cache

import pytest


@pytest.fixture(scope="session")
def mixed_run(tmp_path_factory):
    """A run directory with inputs of very different scales, and all three kinds of output."""
    from tests.support.runs import write_mixed_scale_run

    return write_mixed_scale_run(tmp_path_factory.mktemp("mixed"))


@pytest.fixture(scope="session")
def unscaled_run(tmp_path_factory):
    """A run directory whose model fails verification in dynamic mode."""
    from tests.support.runs import write_unscaled_run

    return write_unscaled_run(tmp_path_factory.mktemp("unscaled"))


@pytest.fixture(scope="session")
def convert_mixed_run(mixed_run):
    """A cached function from a quantization mode to the mixed run's ConvertedFile by format."""
    from tests.support.conversion import convert_in_process

    return cache(lambda mode: convert_in_process(mixed_run, mode))


@pytest.fixture(scope="session")
def table_result(tmp_path_factory):
    """The TrainingResult of a table model with a numeric and a categorical target."""
    from fieldcast_train.tables.train import train_table
    from tests.support.task_samples import make_plot_table

    directory = tmp_path_factory.mktemp("table")
    make_plot_table().to_csv(directory / "plots.csv", index=False)
    targets = ["litres (a day)", "GRADE"]
    return train_table(directory / "plots.csv", targets, directory / "run", epochs=80)


@pytest.fixture(scope="session")
def yield_directory(tmp_path_factory):
    """A directory of yield, weather and soil files."""
    from tests.support.task_samples import write_yield_files

    return write_yield_files(tmp_path_factory.mktemp("yield-data"))


@pytest.fixture(scope="session")
def yield_result(tmp_path_factory, yield_directory):
    """The TrainingResult for `yield_directory`."""
    from fieldcast_train.yields.train import train_yield

    return train_yield(yield_directory, tmp_path_factory.mktemp("yield"), epochs=3)


@pytest.fixture(scope="session")
def image_directory(tmp_path_factory):
    """Two imbalanced class directories, with one truncated image and one duplicate."""
    from tests.support.task_samples import make_image, write_images

    directory = write_images(
        tmp_path_factory.mktemp("images") / "photos", {"bare": 100, "weed": 25}
    )
    (directory / "weed/truncated.png").write_bytes(make_image("weed", 999)[:200])
    (directory / "weed/duplicate.png").write_bytes((directory / "weed/weed-0.png").read_bytes())
    return directory


@pytest.fixture(scope="session")
def image_result(tmp_path_factory, image_directory):
    """The TrainingResult for `image_directory`."""
    from fieldcast_train.images.train import train_image

    return train_image(image_directory, tmp_path_factory.mktemp("image"), epochs=8)


@pytest.fixture(scope="session")
def table_files(table_result):
    """The table model's files, by format."""
    return _export_result(table_result)


@pytest.fixture(scope="session")
def yield_files(yield_result):
    """The yield model's files, by format."""
    return _export_result(yield_result)


@pytest.fixture(scope="session")
def image_files(image_result):
    """The image model's files, by format."""
    return _export_result(image_result)


def _export_result(result):
    from tests.support.conversion import export_in_process

    return export_in_process(result.report.parent, result.report.parent / "models")
