"""What a delete does to vocabularies."""

import os
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pytest

import sparkdata as sd
from sparkdata.exporting.write import Write
from sparkdata.exports.export import snapshot_of
from sparkdata.exports.log.log import Log
from sparkdata.exports.upkeep.gc import gc
from tests.support.encoding import refused

FEATURES = {
    "user": sd.Categorical("user"),
    "item": sd.Categorical("item", vocabulary="items"),
    "history": sd.Sequence(sd.Categorical("history", vocabulary="items")),
}
ANNA = pc.field("user") == "anna"


def rows(*lines):
    """Each is a user, an item, and then the history."""
    users, items, *_ = zip(*(words := [line.split() for line in lines]), strict=False)
    return {"user": list(users), "item": list(items), "history": [own[2:] for own in words]}


@pytest.fixture
def clicks(tmp_path):
    day = rows("anna tea wine", "anna jam", "boris milk tea")
    return sd.export(day, tmp_path / "clicks", features=FEATURES, partition="mon")


def users(export):
    return [int(i) for batch in sd.DataLoader(export) for i in batch.features["user"].ravel()]


def left_after_gc(export, *texts):
    gc(snapshot_of(export).root, 0)
    stored = b"".join(path.read_bytes() for path in Path(export.uri).rglob("*") if path.is_file())
    return [text for text in texts if text.encode() in stored]


def assert_readable_after_gc(earlier):
    """gc counts a day from the delete, however old the files are."""
    for path in Path(earlier.uri, "_sparkdata/encodings").iterdir():
        os.utime(path, (0, 0))
    gc(snapshot_of(earlier).root)
    assert sd.open_export(earlier.uri, earlier.version).vocabularies["user"][0] == "anna"


def before_next(monkeypatch, owner, method, action):
    """Another job gets in just before that call."""
    original = getattr(owner, method)

    def raced(*arguments, **options):
        monkeypatch.setattr(owner, method, original)
        action()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, method, raced)


@pytest.mark.parametrize("layout", ["dl4j", "compact"])
def test_values_go_and_ids_stay_and_are_not_used_again(tmp_path, layout):
    sd.export(rows("anna tea wine", "boris milk tea"), tmp_path, features=FEATURES, layout=layout)
    before = sd.export(rows("anna honey", "carl milk"), tmp_path, mode="append")
    after = before.delete(ANNA)
    assert after.vocabularies == {
        "user": [None, "boris", "carl"],
        "items": ["tea", "milk", None, None],
    }
    assert (users(after), after.schema) == ([3, 4], before.schema)
    assert after.encode(rows("anna tea")).features["user"].tolist() == [[1]]
    assert_readable_after_gc(before)
    assert left_after_gc(after, "anna", "wine", "honey", "boris") == ["boris"]
    back = sd.export(rows("anna wine"), tmp_path, mode="append")
    assert (users(back), back.vocabularies["items"][2:]) == ([3, 4, 5], [None, None, "wine"])
    back.verify()


@pytest.mark.parametrize("layout", ["dl4j", "compact"])
@pytest.mark.parametrize(
    "features",
    [
        ["n", sd.Categorical("item")],
        [sd.Categorical("n", hash_buckets=9), sd.Categorical("item")],
        [sd.Categorical("n"), sd.Categorical("list", one_hot=True)],
        [sd.Categorical("n", hash_buckets=999, one_hot=True), sd.Categorical("item", one_hot=True)],
        sd.Sequence(sd.Categorical("list"), pad_value=2),
        sd.Sequence(sd.Categorical("list", one_hot=True)),
        [sd.Sequence(sd.Categorical("list", hash_buckets=9)), sd.Sequence(sd.Categorical("list"))],
    ],
)
def test_ids_are_found_in_any_kind_of_array(tmp_path, features, layout):
    table = {"n": [1, 2, 3], "item": ["a", "b", "c"], "list": [["a"], ["b", "d"], ["c"]]}
    options = {"features": features, "label": sd.Numeric("y"), "layout": layout}
    export = sd.export(table | {"y": [0, 1, 1]}, tmp_path, **options)
    first, *others = list(export.vocabularies.values())[-1]
    assert first == "a"
    assert list(export.delete(pc.field("labels") == 0).vocabularies.values())[-1] == [None, *others]


def test_a_user_whose_rows_left_earlier_is_forgotten_too(clicks):
    swapped = sd.export(rows("boris tea"), clicks.uri, partition="mon", mode="replace")
    after = swapped.delete(ANNA)
    assert (after.vocabularies["user"], users(after)) == ([None, "boris"], [3])
    assert after.delete(ANNA).version == after.version
    assert_readable_after_gc(swapped)
    assert left_after_gc(after, "anna") == []


def test_deleted_partitions_take_their_values_with_them(clicks):
    before = sd.export(rows("boris tea"), clicks.uri, partition="tue", mode="append")
    after = before.delete_partitions("mon")
    assert after.vocabularies == {"user": [None, "boris"], "items": ["tea", None, None, None]}
    assert_readable_after_gc(before)
    assert left_after_gc(after, "anna", "wine", "boris") == ["boris"]
    assert users(sd.export(rows("anna tea"), clicks.uri, mode="append")) == [3, 4]


@pytest.mark.parametrize("closed", [{"one_hot": True}, {"max_size": 9}])
def test_deleted_partitions_leave_a_vocabulary_that_cannot_grow(tmp_path, closed):
    features = sd.Categorical("user", **closed)
    table = rows("anna tea", "boris jam")
    export = sd.export(table, tmp_path, features=features, partition_by="item")
    assert export.delete_partitions("tea").vocabularies == {"user": ["anna", "boris"]}


def test_deleted_partitions_of_packed_rows_are_forgotten(tmp_path):
    table, features = rows("anna mon wine", "boris tue tea"), {"history": FEATURES["history"]}
    export = sd.export(table, tmp_path, features=features, pack=4, partition_by="item")
    assert export.delete_partitions("mon").vocabularies == {"items": ["tea", None]}


def test_a_given_vocabulary_stays(tmp_path):
    features = FEATURES | {"item": sd.Categorical("item", vocabulary=["jam", "tea"])}
    export = sd.export(rows("anna jam", "boris tea"), tmp_path, features=features).delete(ANNA)
    assert export.vocabularies == {"user": [None, "boris"], "item": ["jam", "tea"], "items": []}


def test_another_exports_vocabulary_keeps_what_was_never_here(clicks, tmp_path):
    test = sd.export(rows("boris jam"), tmp_path / "test", like=clicks).delete(ANNA)
    assert test.vocabularies == {"user": [None, "boris"], "items": ["tea", "jam", "milk", "wine"]}
    test = sd.export(rows("anna tea"), test.uri, like=clicks, mode="append")
    assert users(test) == [3, 1]
    test = test.delete(pc.field("user") == "boris")
    assert test.vocabularies == {"user": [None, None], "items": ["tea", None, "milk", "wine"]}
    assert left_after_gc(test, "anna", "boris") == []
    assert sd.mix([test, clicks]).num_examples == 4


def test_a_forgotten_id_hides_no_clash_in_a_mix(tmp_path):
    first, *others = (
        sd.export(rows("abel tea", f"{user} tea"), tmp_path / user, features=FEATURES)
        for user in ("anna", "boris", "carl")
    )
    with refused('column "user": vocabulary', sd.DataError):
        sd.mix([first.delete(ANNA), *others])


def test_a_long_vocabulary_with_gaps_is_searched(tmp_path):
    table = {"user": np.arange(5000), "n": np.arange(5000)}
    export = sd.export(table, tmp_path, features=sd.Categorical("user"), extras={"n": "n"})
    ids = export.encode({"user": [0, 1, 4999]}).features.ravel().tolist()
    after = export.delete(pc.field("n").isin([0.0, 2.0]))
    assert after.encode({"user": [0, 1, 4999, None]}).features.ravel().tolist() == [1, *ids[1:], 0]


@pytest.mark.parametrize(("like", "expected"), [(False, [3, 4]), (True, [3, 1])])
def test_an_append_whose_ids_a_delete_retired_begins_again(clicks, monkeypatch, like, expected):
    before_next(monkeypatch, Write, "commit", lambda: clicks.delete(ANNA))
    after = sd.export(rows("anna tea"), clicks.uri, mode="append", like=clicks if like else None)
    assert users(after) == expected


@pytest.mark.parametrize("user", ["anna", "boris"])
def test_a_source_that_runs_once_is_refused_only_if_it_has_such_ids(clicks, monkeypatch, user):
    before_next(monkeypatch, Write, "commit", lambda: clicks.delete(ANNA))
    options = {"like": clicks, "mode": "replace", "partition": "mon"}
    if user == "anna":
        with refused('a delete forgot values of "user" that its rows have', sd.DataError):
            sd.export(iter([rows("anna tea")]), clicks.uri, **options)
    else:
        sd.export(iter([rows("boris tea")]), clicks.uri, **options)
    assert users(after := sd.open_export(clicks.uri)) == [3]
    assert left_after_gc(after, "anna") == []


def test_a_delete_keeps_what_an_append_has_just_used(clicks, monkeypatch):
    def append():
        sd.export(rows("carl wine figs"), clicks.uri, mode="append")

    before_next(monkeypatch, Log, "try_commit", append)
    assert clicks.delete(ANNA).vocabularies == {
        "user": [None, "boris", "carl"],
        "items": ["tea", None, "milk", "wine", "figs"],
    }


def test_two_deletes_forget_what_they_had_between_them(clicks, monkeypatch):
    sd.export(rows("carl figs"), clicks.uri, mode="append")
    before_next(monkeypatch, Log, "try_commit", lambda: clicks.delete(pc.field("user") == "boris"))
    after = clicks.delete(ANNA)
    assert after.vocabularies == {"user": [None, None, "carl"], "items": [*[None] * 4, "figs"]}
    assert left_after_gc(after, "anna", "boris", "milk") == []


@pytest.mark.parametrize(
    "use",
    [
        lambda export: export.vocabularies,
        lambda export: export.select(where=ANNA),
        lambda export: export.verify(),
    ],
)
def test_a_version_whose_encoding_gc_removed_says_so(clicks, use):
    held = sd.open_export(clicks.uri)
    clicks.delete(ANNA)
    gc(snapshot_of(held).root, 0)
    cause = r"Version 0 of .* is gone: .* gc has removed its encoding\. Open the export again"
    with pytest.raises(sd.StorageError, match=cause):
        use(held)


def test_an_overwritten_encoding_is_told_from_a_lost_one(clicks):
    root, held = snapshot_of(clicks).root, sd.open_export(clicks.uri)
    newer = sd.export(rows("carl tea tea"), clicks.uri, features=FEATURES, mode="overwrite")
    gc(root, 0)
    with pytest.raises(sd.NotFoundError, match="version 1 overwrote it"):
        held.encode(rows("anna tea tea"))
    sd.export(rows("dora tea tea"), clicks.uri, mode="append")
    Log(root).folder.encoding(snapshot_of(newer).head.encoding).delete()
    with pytest.raises(sd.NotFoundError, match=r"does not exist\. .* Restore it"):
        newer.encode(rows("anna tea tea"))
