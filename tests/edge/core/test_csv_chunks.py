import csv
import io
import random

import numpy as np
import pytest

from fieldcast_edge.core.util import csv_chunks
from fieldcast_edge.core.util.csv_chunks import CsvLineError, iter_csv_chunks

HEADER, TEXT_COLUMNS = ("time", "station", "a", "b", "unit"), ("time", "station", "unit")


def parse_text(text):
    return list(iter_csv_chunks(io.StringIO(text, newline=""), HEADER, TEXT_COLUMNS, line_number=1))


@pytest.mark.parametrize("seed", range(20))
def test_result_equals_the_csv_module_for_any_chunking(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(csv_chunks, "_CHUNK_CHARACTERS", rng.choice([1, 60, 400]))
    texts = ["north"] * 20 + ["", "nan", "+nan", " a b ", "a,b", 'a"b', "a\nb", "#1"]
    numbers = ["0.25"] * 5 + ["", "", " 1e3 ", "-0", "NaN", " "]
    rows = [
        ["t", rng.choice(texts), *rng.choices(numbers, k=2), rng.choice(["", "index"])]
        for _ in range(40)
    ]
    output = io.StringIO(newline="")
    writer = csv.writer(output, lineterminator=rng.choice(["\n", "\r\n"]))
    for row in rows:
        writer.writerow(row)
        if rng.random() < 0.05:
            writer.writerow(rng.choice([[], [""] * 5]))
    parsed = np.concatenate([chunk.rows for chunk in parse_text(output.getvalue())])
    for name, cells in zip(HEADER, zip(*rows, strict=True), strict=True):
        expected = cells if name in TEXT_COLUMNS else [float(c.strip() or "nan") for c in cells]
        np.testing.assert_equal(parsed[name].tolist(), list(expected))


def test_line_numbers_count_blank_lines():
    [chunk] = parse_text("t,n,1,2,\n\nt,n,3,4,")
    assert list(chunk.line_numbers) == [2, 4]
    with pytest.raises(CsvLineError, match='b "x" is not a number') as error_info:
        parse_text("t,n,1,2,\n\nt,n,3,x,\n")
    assert error_info.value.line_number == 4
