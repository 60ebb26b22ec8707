import csv

import numpy as np
import pytest

from fastrl._util.csv import write_csv


def written(tmp_path, header, rows):
    write_csv(tmp_path / "table.csv", header, rows)
    with open(tmp_path / "table.csv", newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_cells_come_back_as_they_were(tmp_path):
    row = ['a, "b"\nc\rd', "Zürich", -1, -0.1 - 0.2, np.float64(-2.5), np.int64(-3), True, None]
    expected = ['a, "b"\nc\rd', "Zürich", "-1", "-0.30000000000000004", "-2.5", "-3", "True", ""]
    assert written(tmp_path, list("abcdefgh"), iter([row])) == [list("abcdefgh"), expected]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t1", "\r1", "  =1", "\uff1d1"])
def test_a_formula_stays_text(tmp_path, text):
    assert written(tmp_path, [text], [[text]]) == [[f"'{text}"]] * 2


def test_a_file_name_that_is_not_unicode_is_escaped(tmp_path):
    assert written(tmp_path, ["file"], [["caf\udce9"]])[1] == ["caf\\udce9"]


def test_a_failure_leaves_the_previous_table(tmp_path):
    write_csv(tmp_path / "table.csv", ["a"], [[1]])
    with pytest.raises(ValueError, match="row 2 must have 1 cells, got 2"):
        write_csv(tmp_path / "table.csv", ["a"], [[2], [3, 4]])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a\n1\n"]
