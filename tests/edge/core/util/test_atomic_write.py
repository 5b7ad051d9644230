import pytest

from fieldcast_edge.core.util.atomic_write import write_atomically, write_files_atomically


def test_write_creates_directories_and_leaves_no_temporary_file(tmp_path):
    path = tmp_path / "models" / ("x" * 255)
    write_atomically(path, b"content")
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"content"


def test_failed_write_leaves_all_files_unchanged(tmp_path):
    first_path = tmp_path / "first"
    first_path.write_bytes(b"old")
    with pytest.raises(TypeError):
        write_files_atomically({first_path: b"new", tmp_path / "second": "not bytes"})
    assert list(tmp_path.iterdir()) == [first_path]
    assert first_path.read_bytes() == b"old"
