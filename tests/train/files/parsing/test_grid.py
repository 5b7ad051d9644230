import pytest

from fieldcast_train.files.parsing import grid


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "tail",
    [
        "7,é\r\n",
        '"7", 8 \n',
        "\n7,8\n",
        "7,8\r9,10\r",
        "7",
        "7,8,9\n",
        '7, "8"\n',
        '7,"a\nb"\n1,2\n',
    ],
)
def test_long_file_gives_the_same_cells_with_and_without_arrow(reader, monkeypatch, encoding, tail):
    path = reader.write_file(("a,b\n" + "1,2\n" * 600 + tail).encode(encoding))
    [actual] = grid.load_grids(path)
    monkeypatch.setattr(grid, "_append_regular_rows", lambda *_: None)
    [expected] = grid.load_grids(path)
    assert actual.get_rows(0, 700) == expected.get_rows(0, 700)
    assert actual.line_numbers.tolist() == expected.line_numbers.tolist()
