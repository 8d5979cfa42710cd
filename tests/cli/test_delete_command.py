import pytest

import sparkdata as sd

TABLE = {
    "user": ["ann", "bob", "a=b", "bob", "eve", "bob"],
    "town": [7, 7, 8, 9, 9, 9],
    "n": [0, 1, 2, 3, 4, 5],
    "big": [2.0**24] * 6,
    "seen": [[1]] * 6,
    "y": [0, 1, 0, 1, 0, 1],
}
USER, TOWN = sd.Categorical("user"), sd.Categorical("town")
EXTRAS = {"row": sd.Numeric("n", dtype="int64")}


def rows_of(uri):
    export = sd.open_export(uri)
    return [each["row"].item() for each in export.examples[list(range(export.num_examples))]]


@pytest.mark.parametrize(
    "features",
    [{"user": USER, "town": TOWN}, [USER, TOWN], [USER, "town"], {"a": USER, "b": "town"}],
)
def test_columns_must_all_match_and_values_are_alternatives(cli, tmp_path, features):
    sd.export(TABLE, tmp_path, features=features, label="y", extras=EXTRAS, batch_size=3)
    said = cli("delete", tmp_path, "user=bob", "--dry-run").out
    assert said == "Would delete 3 examples in 2 shards.\n"
    assert sd.open_export(tmp_path).version == 0
    said = cli("delete", tmp_path, "user=bob", "town=9").out
    assert said.startswith("Deleted 2 examples in 1 shard. Version 1 has 4 examples.")
    assert cli("delete", tmp_path, "user=a=b", "user=eve").code == 0
    assert rows_of(tmp_path) == [0, 1]
    assert cli("delete", tmp_path, "user=eve").out == "No row matches, so nothing was deleted.\n"
    assert cli("delete", tmp_path, "y=0").code == 0
    assert rows_of(tmp_path) == [1]


@pytest.mark.parametrize(
    ("condition", "complaint"),
    [
        ("user", "Expected COLUMN=VALUE"),
        ("usr=bob", 'Did you mean "user"'),
        ("row=bob", 'holds int64, but was given "bob"'),
        ("town=7", "is stored hashed"),
        ("town=Oslo", "Export the column as one of --extras too"),
        ("seen=1", "several values in a row"),
        ("big=16777217", "cannot tell"),
    ],
)
def test_a_condition_that_could_take_other_rows_is_refused(cli, tmp_path, condition, complaint):
    town = sd.Categorical("town", hash_buckets=8)
    features = {"user": USER, "town": town, "seen": sd.Sequence("seen"), "big": "big"}
    sd.export(TABLE, tmp_path, features=features, extras=EXTRAS)
    result = cli("delete", tmp_path, condition)
    assert (result.code, sd.open_export(tmp_path).version) == (2, 0)
    assert complaint in result.err
