import math

import pytest

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files import read_table


def test_text_columns_stay_text_and_index_holds_line_numbers(reader):
    text = (
        "Harvest report\n\nid;variety;yield;price\n007;'=Dent;1.234,5;(3,5)\n\n"
        "008;None;-9999;4\n009;?;980,25;n/a\nTotal;;2214,75;0,5\n"
    )
    table = read_table(reader.write_file(text), text_columns=["id"])
    assert table.index.tolist() == [4, 6, 7]
    assert table["id"].tolist() == ["007", "008", "009"]
    assert table["variety"].fillna("missing").tolist() == ["=Dent", "None", "missing"]
    assert table["yield"].tolist() == pytest.approx([1234.5, math.nan, 980.25], nan_ok=True)
    assert table["price"].tolist() == pytest.approx([-3.5, 4, math.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("id,label\na.jpg,cactus\nb.jpg,none\n", ["id", "label"], 2),
        ("yield\n3.5\n4\n", ["yield"], 2),
        ("county,2019,2020\nKent,3.5,4\nEssex,3,4.5\n", ["county", "2019", "2020"], 2),
        ("a,b,c\n1,2,3\n", ["a", "b", "c"], 1),
        ("x,y,m\n,,3\n1,2,3\n4,5,6\n", ["x", "y", "m"], 3),
        ("crop,n\nmaize,?\nwheat,2\noats,3\n", ["crop", "n"], 3),
        ("k,c,in\n1,2,3\n4,5,6\n", ["k", "c", "in"], 2),
        ("plot,n\n#1,2\n#2,3\n", ["plot", "n"], 2),
        ("crop,n\nmaize,1\nwheat,2\noats,3\n", ["crop", "n"], 3),
    ],
)
def test_simple_table_keeps_every_row(reader, text, names, rows):
    table = read_table(reader.write_file(text))
    assert (list(table), len(table)) == (names, rows)


def test_ambiguous_comma_raises(reader):
    with pytest.raises(FieldcastError, match=r'line 3.*"1,234"'):
        read_table(reader.write_file('plot,kg\na,950\nb,"1,234"\n'))
