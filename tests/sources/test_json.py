import gzip
import json

import pyarrow as pa
import pytest

import sparkdata as sd
from sparkdata.dl4j.readers.tables import open_table
from tests.support.input_files import chunks_of, read, shrink_sizes, write

RECORDS = [
    {"n": 1, "day": "2024-01-01", "tags": [1, 2], "user": {"name": "é"}},
    {"user": None, "n": 2.5, "tags": []},
]
ROWS = [(1, "2024-01-01", [1, 2], {"name": "é"}), (2.5, None, [], None)]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        " " + LINES.replace("\n", "\n  "),
        LINES.encode("utf-16"),
        gzip.compress(LINES.encode()),
        json.dumps(RECORDS, indent=2),
    ],
    ids=["clean", "windows", "padded", "utf-16", "gzip", "array"],
)
def test_keys_are_columns(tmp_path, content):
    found = read(write(tmp_path / "part-0", content))
    assert (found.names, found.rows) == (["n", "day", "tags", "user"], ROWS)


def test_bad_lines_are_bad_rows(tmp_path):
    lines = ['{"n": 1}', "", '{"n": 2', "null", '{"n": [3]}', '{"n": 4} {"n": 5}', '{"n": 6}']
    path = write(tmp_path / "t.jsonl", "\n".join([*lines, "[" * 5000, r'{"n": "\ud800"}']))
    found = read(path)
    assert (found.rows, found.lines, found.bad_lines) == ([(1,), (6,)], [1, 7], [3, 4, 5, 6, 8, 9])
    assert str(found.bad_rows[2]) == (
        f'{path}, line 5, column "n": expected a single value, found [3].'
    )


@pytest.mark.parametrize(
    ("late", "expected"),
    [(2.5, 2.5), ("many", "many"), (2**53 + 1, 2**53 + 1), (2**64 + 1, str(2**64 + 1))],
)
def test_a_field_may_change_its_type_late(tmp_path, monkeypatch, late, expected):
    shrink_sizes(monkeypatch, block=1 << 18)
    line = json.dumps({"n": 1, "pad": "x" * 1000}) + "\n"
    path = write(tmp_path / "t.jsonl", line * 1200 + json.dumps({"n": late}))
    found = read(path, None, {"n": "number"}, parallelism=3)
    assert (found.tasks, found.rows[-1], found.lines) == (3, (expected,), list(range(1, 1202)))


def test_a_large_integer_among_fractions_keeps_its_digits(tmp_path):
    path = write(tmp_path / "t.jsonl", '{"n": 0.5}\n{"n": 9007199254740993}\n')
    assert read(path).rows == [("0.5",), ("9007199254740993",)]


def test_a_named_key_is_found_beyond_the_sample(tmp_path):
    line = json.dumps({"pad": "x" * 1000}) + "\n"
    path = write(tmp_path / "t.jsonl", line * 1200 + '{"rare": 7}')
    schema = open_table(path, named=["rare", "typo"]).info.schema
    assert schema == pa.schema({"pad": pa.string(), "rare": pa.int64()})


def test_a_nested_key_is_found_beyond_the_sample_and_its_namesakes(tmp_path):
    line = json.dumps({"b": "b", "meta": [{"a": "x" * 1000}]}) + "\n"
    path = write(tmp_path / "t.jsonl", line * 1200 + '{"meta": [{"b": 3}]}')
    assert read(path, named=["meta.b"]).rows[-1] == (None, [{"a": None, "b": 3}])


def test_a_field_that_is_not_used_may_have_two_shapes(tmp_path):
    messages = [{"role": "a", "content": "text"}, {"role": "b", "content": [{"type": "image"}]}]
    path = write(tmp_path / "t.jsonl", json.dumps({"messages": messages}))
    ((found,),) = read(path, named=["Messages.role"]).rows
    assert [message["role"] for message in found] == ["a", "b"]
    for named in (["messages.content"], ["messages.role", "messages"], []):
        assert read(path, named=named).bad_lines == [1]


@pytest.mark.parametrize("first", ["", '"Unnamed: 0": 0, '])
def test_a_late_key_is_not_dropped_from_all_columns(tmp_path, first):
    line = f'{{{first}"x": 1}}'.ljust(999) + "\n"  # together, more than the sample
    text = line * 1500 + '{"x": 2, "empty": null}\n{"x": 3, "income": 5}\n'
    table = open_table(write(tmp_path / "t.jsonl", text))
    assert sum(len(chunk.table) for chunk in chunks_of(table, {"x": "number"})) == 1502
    table.take_all_columns()
    with pytest.raises(sd.DataError, match=r'line 1502: .*found also "income".*features='):
        list(chunks_of(table, {"x": "number"}))


def test_one_document_a_file_points_to_its_reader(tmp_path):
    with pytest.raises(sd.DataError, match=r"t\.json, line 1.*JacksonRecordReader"):
        read(write(tmp_path / "t.json", json.dumps(RECORDS[0], indent=2)))
