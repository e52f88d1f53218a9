import csv
import io

import pytest

from common.query.csv_export import export_csv


def read_cells(export, delimiter=","):
    return list(csv.reader(io.StringIO(export.content.decode("utf-8-sig"), newline=""), delimiter=delimiter))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "\r=1", "＝1", "-1e"])
def test_formula_in_a_cell_or_a_header_becomes_text(text):
    for (cell,) in read_cells(export_csv([text], [[text]])):
        assert cell.startswith("'")
        assert cell.replace("'", "") == text


def test_no_cell_is_a_formula_when_the_file_is_split_at_semicolons():
    export = export_csv(["id", "note"], [[1, 'a;=1+1;"=2\n=3']])
    assert not any(cell.startswith("=") for row in read_cells(export, ";") for cell in row)


def test_numbers_and_ordinary_text_are_unchanged():
    row = [-80.5, -3, "-12.50", 0.00005, 0.1 + 0.2, 2**62, None, 'é, "盈"\nb', "2026-01-01"]
    export = export_csv(list("abcdefghi"), [row])
    assert export.content.startswith(b"\xef\xbb\xbf")
    assert read_cells(export)[1] == ["-80.5", "-3", "-12.50", "0.00005", "0.3", str(2**62), "", *row[-2:]]


def test_summary_has_a_sum_only_for_a_single_currency():
    rows = [("USD", 0.1), ("USD", -0.3), ("USD", None)]
    assert export_csv(["currency", "pnl"], rows).summary == (
        "A CSV file of 3 row(s) and 2 column(s).\n'pnl': count 2, min -0.3, max 0.1, sum -0.2"
    )
    assert "sum" not in export_csv(["currency", "pnl"], [*rows, ("EUR", 1)]).summary
