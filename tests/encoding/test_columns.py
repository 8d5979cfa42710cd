"""Choosing columns, and what is refused before a row is read."""

import numpy as np
import pyarrow as pa
import pytest

import sparkdata as sd
from sparkdata.encoding.encoder import encode_table
from sparkdata.model.bad_row import BadRow
from sparkdata.sources.chunk import Chunk
from tests.support.encoding import assert_array, encode, plan, refused, run

AWKWARD = {"a b": [1], "a.b": [2], "a": [{"b": 3, "c.d": {"e": 4}}], "a`b": [5], "0": [6]}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("a b", 1),
        ("a.b", 2),
        ("`a.b`", 2),
        ("`a`.b", 3),
        ("a.c.d.e", 4),
        ("a.`c.d`.e", 4),
        ("a`b", 5),
        ("`a``b`", 5),
        ("0", 6),
        (0, 1),
        (-1, 6),
    ],
)
def test_names_with_dots_spaces_and_backticks(key, value):
    result = run(AWKWARD, features=key)
    assert_array(result.dataset.features, [[value]])
    assert_array(encode_table(result.encoding, AWKWARD).features, [[value]])


def test_case_does_not_matter_where_one_column_can_be_meant():
    like = run({"Age": [1], "SPECIES": ["a"]}, label="species").encoding
    assert like.column_names == ["Age", "SPECIES"]
    other = {"species": ["a"], "age": [2]}
    assert_array(encode(other, like=like, label="species").features, [[2]])
    assert_array(encode(other, like=like, features="age").features, [[2]])
    assert_array(encode_table(like, other).features, [[2]])
    with refused('no column "age"'):
        plan({"Age": [1], "AGE": [2]}, features="age")


def test_a_stored_column_never_stands_in_for_its_twin():
    like = run({"x": [1], "X": [2]}).encoding
    with refused('no column "X"'):
        plan({"x": [1]}, like)
    with refused("columns of features", sd.DataError):
        plan({"x": [1], "X": [2]}, like, features=["X", "x"])
    assert encode_table(run({"y": [1], "Y": [0]}, label="Y").encoding, {"y": [1]}).labels is None


def test_a_null_struct_has_null_fields():
    table = {"s": [{"x": 1}, None]}
    assert_array(encode(table, features=sd.Numeric("s.x", fill=9)).features, [[1], [9]])


def test_named_arrays_keep_their_order_and_types():
    table = {"id": [2**60], "price": [1.5], "y": [1], "junk": [b"never read"]}
    features = {"z": "price", "row": sd.Numeric("id", dtype="int64")}
    result = run(table, features=features, label="y", num_classes=2)
    assert repr(result.encoding.schema) == (
        "Schema(z: float32 [N, 1], row: int64 [N, 1], y: float32 [N, 2])"
    )
    assert_array(result.dataset.features["row"], [[2**60]], np.int64)


@pytest.mark.parametrize(
    ("values", "spec", "remedy"),
    [
        ([b"\x00"], "x", 'sd.Image("x"'),
        ([{"a": 1}], "x", 'Name its fields, as in "x.a"'),
        (pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())), "x", "columns of their own"),
        (pa.nulls(1, pa.month_day_nano_interval()), "x", "no numeric meaning"),
        ([["a"]], sd.Categorical("x"), 'sd.Sequence(sd.Categorical("x"))'),
        ([1], sd.Sequence("x"), "must be a list. If each row is one step, group the rows"),
        (["a.wav"], sd.Audio("x", sample_rate=8000), "read them into a binary column"),
        ([1], sd.Array("x"), "must be a list or a vector"),
        (["a.png"], sd.Image("x", size=8), "ImageRecordReader"),
        ([1], "xx", 'Did you mean "x"?'),
        ([1], 1, "There is no column 1"),
        ([1], {"x"}, "pass a list"),
        ([1], [], "lists no columns"),
        ([1], [1.5], "takes names, indices and specs"),
    ],
)
def test_refusals_name_the_remedy(values, spec, remedy):
    with refused(remedy):
        plan({"x": values}, features=spec)


def test_a_gap_in_a_sequence_names_the_spec_that_fills_it():
    table = {"x": [[1.5, None]]}
    (row,) = run(table, features=sd.Sequence("x")).bad_rows
    assert "sd.Sequence(column, fill=0)" in row.reason
    assert_array(encode(table, features=sd.Sequence("x", fill=0)).features, [[1.5, 0]])


def test_a_repeated_name_is_refused_only_if_it_is_used():
    table = pa.Table.from_arrays([pa.array([1])] * 3, ["a", "a", "b"])
    assert_array(encode(table, features="b").features, [[1]])
    with refused('several columns named "a"'):
        plan(table)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sd.Numeric("x", dtype="str"), "dtype must be"),
        (lambda: sd.Numeric("x", dtype="int32", log1p=True), "needs a float dtype"),
        (lambda: sd.Numeric("x", fill="mode"), "finite number"),
        (lambda: sd.Numeric("x", fill=-1, log1p=True), "above -1"),
        (lambda: sd.Numeric(["x", "y"]), "a list with a spec for each"),
        (lambda: sd.Categorical("x", hash_buckets=1), "at least 2"),
        (lambda: sd.Categorical("x", hash_buckets=8, min_count=2), "needs no vocabulary"),
        (lambda: sd.Array("x", shape=(2, -1)), "size in shape"),
        (lambda: sd.Sequence("x", truncate=True), "needs a max_length"),
        (lambda: sd.Sequence("x", pad_value=float("nan")), "cannot be NaN"),
    ],
)
def test_specs_are_checked_when_built(build, message):
    with refused(message):
        build()


def test_a_bad_row_is_kept_once_with_its_first_reason_and_its_values():
    table = {"a": [1, np.nan, 3], "b": ["1", "x", "y"], "unused": [0, 0, 0]}
    rows = run(table, features=["a", "b"]).bad_rows
    assert [(row.place, row.column, row.row) for row in rows] == [
        ("row 1", "a", {"a": "nan", "b": "x"}),
        ("row 2", "b", {"a": 3, "b": "y"}),
    ]


def test_rows_that_the_reader_refused_are_merged_in_order():
    table = pa.table({"x": ["a", "1", "b"]})
    unread = [BadRow("too few fields", f"line {line}") for line in (9, 100)]
    chunk = Chunk(table, lambda row: f"line {8 + 2 * row}", unread)
    (part,) = plan(table).finish(None).encode(chunk)
    assert [row.place for row in part.bad_rows] == ["line 8", "line 9", "line 12", "line 100"]


@pytest.mark.parametrize("features", ["v", "v.a", None])
def test_a_variant_is_named(features):
    with refused("is a variant"):
        run({"v": [{"value": b"\x0c\x01", "metadata": b"\x01\x00\x00"}]}, features=features)
