import zipfile

import pytest


@pytest.fixture
def write_zip(tmp_path):
    """A function that writes {member name: content} as a zip archive, and returns its path."""

    def write_archive(members):
        with zipfile.ZipFile(tmp_path / "images.zip", "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return tmp_path / "images.zip"

    return write_archive
