import datetime as dt
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from wf_resources.frames import decimal_fields, frame_rows, is_frame

COLUMNS = {
    "day": [dt.date(2026, 3, 4), None],
    "at": [dt.datetime(2026, 3, 4, 5), None],
    "price": [Decimal("12.50"), None],
    "share": [1.5, float("nan")],
    "tags": [["a"], None],
    "n": [1, 2],
}
FIRST = {"day": "2026-03-04", "at": "2026-03-04T05:00:00", "price": "12.50", "share": 1.5, "tags": ["a"], "n": 1}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch])
def test_a_frame_is_rows_typed_as_a_databases(make):
    assert is_frame(frame := make(COLUMNS)) and not is_frame(COLUMNS)
    assert frame_rows(frame) == [FIRST, {**dict.fromkeys(FIRST), "n": 2}]


def test_an_index_is_kept_if_it_is_data():
    frame = pd.DataFrame({"team": ["a", "b", "b"], "n": pd.array([1, 2, None], dtype="Int64")})
    assert frame_rows(frame[1:]) == [{"team": "b", "n": 2}, {"team": "b", "n": None}]
    assert frame_rows(frame.groupby("team").agg({"n": ["sum"]})) == [
        {"team": "a", "n_sum": 1},
        {"team": "b", "n_sum": 2},
    ]


def test_two_columns_of_one_name_are_refused():
    with pytest.raises(ValueError, match='two columns named "a"'):
        frame_rows(pd.DataFrame([[1, 2]], columns=["a", "a"]))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, dict])
def test_the_columns_of_decimals_are_known(make):
    assert decimal_fields(make(COLUMNS)) == {"price"}


def test_decimals_of_inputs_and_functions_are_numbers_in_a_table(wf):
    wf.write("m.py", "from decimal import Decimal\ndef tax(row):\n    return Decimal(row['price']) * 2\n")
    text = """
        inputs: {rows: array}
        steps:
          - {id: taxed, for_each: inputs.rows, python: "m:tax", merge: gross}
          - {id: save, write: {sql: "sqlite:///a.db", table: t}}
          - {id: most, read: {sql: "sqlite:///a.db", query: "select max(price) as price, max(gross) as gross from t"}}
    """
    rows = pd.DataFrame({"price": [Decimal("12.50"), Decimal("4.75")]})
    assert wf.run(text, inputs={"rows": rows})["output"] == [{"price": 12.5, "gross": 25}]
