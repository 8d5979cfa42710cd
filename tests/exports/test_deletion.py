"""export.delete(): what stays, what followers see, and that gc leaves no trace of the rest."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import sparkdata as sd
from sparkdata.exports.upkeep.compaction import compact
from sparkdata.exports.upkeep.gc import gc
from sparkdata.storage.location import Location
from tests.support.exports import numbered, row_ids, write_export

LAYOUTS = {
    "dl4j": {"layout": "dl4j"},
    "compact": {"layout": "compact"},
    "zstd": {"compression": "zstd"},
}
GONE = "zebedee-quux"
IS_GONE = pc.field("user") == GONE
SECRET = 0x1122_3344_5566_7788  # too far from the other values to be narrowed
FEATURES = {"id": sd.Numeric("id", dtype="int64"), "user": sd.Categorical("user")}


def user_of(i):
    return GONE if i % 50 in (7, 8) else f"user{i % 5}"


def add(uri, ids, **options):
    """In shards of 10 rows."""
    table = {"id": list(ids), "user": list(map(user_of, ids)), "y": [i % 3 for i in ids]}
    options = {"mode": "append", "batch_size": 10, "num_classes": 3} | options
    return sd.export(pa.table(table), uri, features=FEATURES, label="y", **options)


def kept(*ranges):
    return [i for ids in ranges for i in ids if user_of(i) != GONE]


def ids_of(batches):
    return [i for batch in batches for i in batch.features["id"][:, 0].tolist()]


def collect(uri):
    return gc(Location.parse(uri), 0)


def assert_holds(uri, ids):
    export = sd.open_export(uri)
    export.verify()
    assert ids_of(export) == ids
    assert export.class_counts == {c: sum(i % 3 == c for i in ids) for c in range(3)}
    collect(uri)
    assert {path.name for path in uri.glob("*.bin")} == {shard.name for shard in export.shards}


def files_with(uri, *needles):
    """Searches each file's bytes, and what each Zstandard frame in it holds."""
    found = set()
    for path in filter(lambda path: path.is_file(), uri.rglob("*")):
        data = path.read_bytes()
        texts, start = [data], data.find(b"\x28\xb5\x2f\xfd")
        while start >= 0:  # a stream's size comes just before its frame
            frame = data[start : start + int.from_bytes(data[start - 8 : start], "little")]
            texts.append(pa.input_stream(pa.py_buffer(frame), compression="zstd").read())
            start = data.find(b"\x28\xb5\x2f\xfd", start + len(frame))
        if any(needle in text for needle in needles for text in texts):
            found.add(path.name.split("_")[0] if "_" in path.name else path.parent.name)
    return found


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("days", [[None] * 3, ["a", "b", "a"]])
def test_only_the_shards_with_such_rows_are_rewritten(tmp_path, layout, days):
    for number, day in enumerate(days):
        old = add(tmp_path, range(number * 40, number * 40 + 40), partition=day, **LAYOUTS[layout])
    order = ids_of(old)
    new = old.delete(IS_GONE)
    assert new.version == old.version + 1
    assert len(set(new.shards) - set(old.shards)) == len(set(old.shards) - set(new.shards)) == 3
    assert new.partitions == ({"a": 76, "b": 38} if days[0] else {None: 114})
    assert ids_of(old) == ids_of(sd.open_export(tmp_path, old.version)) == order
    assert sd.open_export(tmp_path, old.version).class_counts == {0: 40, 1: 40, 2: 40}
    assert new.delete(IS_GONE).version == new.version
    assert_holds(tmp_path, kept(order))
    with pytest.raises(sd.NotFoundError, match="version 3 deleted rows, and gc has removed"):
        list(old)


@pytest.mark.parametrize("layout", ["dl4j", "compact"])
def test_every_kind_of_array_keeps_its_other_rows(tmp_path, layout):
    from tests.support.kinds import ROWS, example, export_kinds

    export = export_kinds(tmp_path / "kinds", layout).delete(pc.field("kind") == 1)
    ids = [i for i in range(ROWS) if i % 3 != 1]
    assert export.class_counts == {0: 300, 1: 0, 2: 300}
    for i, found in zip(ids, export.examples[list(range(export.num_examples))], strict=True):
        np.testing.assert_equal(found, example(i, layout))


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("layout", ["dl4j", "compact"])
def test_each_step_of_a_sequence_label_is_uncounted(tmp_path, layout, one_hot):
    tags = [[(i + step) % 3 for step in range(i % 4)] for i in range(30)]
    options = {"label": sd.Sequence("tags"), "num_classes": 3, "one_hot": one_hot}
    table = pa.table({"id": range(30), "tags": tags})
    export = sd.export(table, tmp_path, features=["id"], layout=layout, **options)
    export = export.delete(pc.list_element(pc.field("features"), 0) >= 11)
    assert export.class_counts == Counter(tag for own in tags[:11] for tag in own)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_whole_shards_and_all_rows_of_datasets_can_go(tmp_path, layout):
    export = write_export(tmp_path, [numbered(0, 6), numbered(6, 12)], layout=layout)
    first = pc.list_element(pc.field("features"), 0)
    export = export.delete(first < 8)
    assert (row_ids(export), len(export.shards)) == ([8, 9, 10, 11], 1)
    assert export.class_counts == {0: 1, 1: 1, 2: 2}
    assert export.delete(first >= 0).num_examples == 0
    export = write_export(tmp_path, [numbered(0, 2)], layout=layout)
    assert (row_ids(export), export.class_counts) == ([0, 1], {0: 1, 1: 1, 2: 0})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_after_gc_no_file_has_the_deleted_values(tmp_path, layout):
    uri, source = tmp_path / "export", tmp_path / "day.csv"
    options = {"features": FEATURES, "label": "y", "on_bad_row": "skip", **LAYOUTS[layout]}
    options |= {} if layout == "dl4j" else {"extras": {"note": sd.Text("note")}}
    for day in range(7):  # with a checkpoint, a replace and a compaction in its past
        lines = [f"{i},user{i % 5},{i % 3},{'fine ' * 20}" for i in range(200)]
        lines += [f"{SECRET},{GONE},1,my diary", f"oops,{GONE},1,my diary"]
        lines += [f"{SECRET},{GONE},1,my diary,too long", "oops,user1,1,stays"]
        source.write_text("\n".join(["id,user,y,note", *lines]))
        sd.export(source, uri, partition=str(day % 6), mode="replace", batch_size=150, **options)
    compact(Location.parse(uri), 1 << 20)
    needles = [GONE.encode(), b"my diary", str(SECRET).encode()]
    needles += [SECRET.to_bytes(8, order) for order in ("little", "big")]
    assert files_with(uri, *needles) >= {"dataset", "rejected", "encodings"}

    export = sd.open_export(uri).delete(IS_GONE)
    collect(uri)
    export.verify()
    assert files_with(uri, *needles) == set()
    assert (export.num_examples, export.num_rejected) == (1200, 12)
    lines = [line for f in uri.rglob("rejected_*") for line in f.read_text().splitlines()]
    assert Counter(json.loads(line)["place"][-8:] for line in lines) == {
        "line 204": 6,
        "line 205": 6,
    }
    assert sum('"user1"' in line for line in lines) == 6
    assert export.delete(IS_GONE).version == export.version


@pytest.mark.parametrize(
    ("features", "where"),
    [
        (["who", "n"], pc.field("features", "who") == "bob"),
        (["who", "n"], pc.field("features", "n") == 2),
        (["who", "town"], pc.list_element(pc.field("features"), 0) == "bob"),
        (["n"], pc.list_element(pc.field("features"), 0) == 2),
        (["n"], pc.field("name") == "bob"),
        (["n"], pc.field("labels") == 7),
        ([sd.Categorical("who", min_count=2)], pc.field("features") == "bob"),
    ],
)
def test_a_user_who_has_only_rejected_rows_is_deleted(tmp_path, features, where):
    table = {
        "who": ["ann", "ann", "bob", "cy"],
        "town": ["x", "x", "y", "y"],
        "n": [1, 1, 2, 3],
        "y": [5, 9, 7, 9],
        "age": ["30", "31", "?", "?"],
    }
    extras = {"name": sd.Text("who"), "age": sd.Numeric("age")}
    options = {"label": "y", "extras": extras, "on_bad_row": "skip"}
    features = [sd.Categorical(f) if f in ("who", "town") else f for f in features]
    export = sd.export(pa.table(table), tmp_path, features=features, **options).delete(where)
    collect(tmp_path)
    assert (export.num_examples, export.num_rejected) == (2, 1)
    assert files_with(tmp_path, b'"bob"') == set()
    assert "rejected" in files_with(tmp_path, b'"cy"')


@pytest.mark.parametrize(
    "where", [pc.field("user").cast("int64") == 2, pc.list_value_length(pc.field("seen")) == 2]
)
def test_a_rejected_row_that_cannot_be_tested_keeps_only_its_place(tmp_path, where):
    table = {"user": ["1", "2", "two"], "seen": [[1], [1, 2], [3, 4]], "y": [0, 1, 5]}
    features = {"user": sd.Categorical("user"), "seen": sd.Sequence("seen")}
    options = {"features": features, "label": "y", "num_classes": 2, "on_bad_row": "skip"}
    export = sd.export(table, tmp_path, **options).delete(where)
    collect(tmp_path)
    (row,) = (json.loads(path.read_text()) for path in tmp_path.rglob("rejected_*"))
    assert (export.num_examples, export.num_rejected, row["row"]) == (1, 1, None)
    assert "erased by a delete" in row["reason"]


def test_a_reader_goes_on_beside_a_delete_and_a_gc_that_spares_it(tmp_path):
    old = add(tmp_path, range(100))
    batches = iter(sd.DataLoader(old, 10))
    first = next(batches)
    old.delete(IS_GONE)
    gc(Location.parse(tmp_path))
    assert ids_of([first, *batches]) == list(range(100))
    assert sd.open_export(tmp_path, 0).classes == [0, 1, 2]


@pytest.mark.parametrize("is_resumed", [False, True])
def test_a_follower_gets_each_new_row_once_and_no_survivor_again(tmp_path, is_resumed):
    def follower():
        return sd.DataLoader(tmp_path, 4, follow="new", follow_timeout=0, drop_last=True)

    add(tmp_path, range(40), partition="a")
    add(tmp_path, range(40, 62), partition="b")
    loader = follower()
    assert ids_of(loader) == list(range(60))
    state = json.loads(json.dumps(loader.state_dict()))
    add(tmp_path, range(100, 120), partition="a").delete(IS_GONE)
    compact(Location.parse(tmp_path), 1 << 20)
    multiples = pc.bit_wise_and(pc.list_element(pc.field("id"), 0), 7) == 0
    add(tmp_path, range(200, 204), partition="b").delete(multiples)
    add(tmp_path, range(301, 304), partition="a")
    collect(tmp_path)
    if is_resumed:
        (loader := follower()).load_state_dict(state)
    new = [i for i in kept(range(100, 120), range(301, 304), [60, 61], range(200, 204)) if i % 8]
    assert len(new) == 24
    assert ids_of(loader) == new
    assert ids_of(loader) == []


def test_a_follower_of_a_filter_resumes_once_the_shards_that_it_tried_are_gone(tmp_path):
    def follower(label):
        view = sd.open_export(tmp_path).select(where=pc.field("y") == label)
        return sd.DataLoader(view, 4, follow="new", follow_timeout=0)

    add(tmp_path, range(40))
    loader = follower(1)
    assert ids_of(loader) == list(range(1, 40, 3))
    state = loader.state_dict()
    add(tmp_path, range(50, 70)).delete(IS_GONE)
    with pytest.raises(sd.UsageError, match="belongs to other data"):
        follower(2).load_state_dict(state)
    collect(tmp_path)
    (resumed := follower(1)).load_state_dict(state)
    assert ids_of(resumed) == ids_of(loader) == kept(range(52, 70, 3))


RIVALS = {
    "append": (lambda uri: add(uri, range(50, 60), partition="a"), kept(range(20), range(50, 60))),
    "replace": (
        lambda uri: add(uri, range(55, 60), partition="a", mode="replace"),
        kept(range(55, 60)),
    ),
    "overwrite": (lambda uri: add(uri, range(55, 60), mode="overwrite"), kept(range(55, 60))),
    "compact": (lambda uri: compact(Location.parse(uri), 1 << 20), kept(range(20))),
    "the same delete": (lambda uri: sd.open_export(uri).delete(IS_GONE), kept(range(20))),
    "another delete": (
        lambda uri: sd.open_export(uri).delete(pc.field("y") == 0),
        [i for i in kept(range(20)) if i % 3],
    ),
    "delete-partitions": (lambda uri: sd.open_export(uri).delete_partitions("a"), []),
}


def before_first(monkeypatch, method, part, action):
    original = getattr(Location, method)

    def interrupted(location, *arguments):
        if part in location.path:
            monkeypatch.setattr(Location, method, original)
            action()
        return original(location, *arguments)

    monkeypatch.setattr(Location, method, interrupted)


@pytest.mark.parametrize("moment", [("write", ".open"), ("create", "/log/")])
@pytest.mark.parametrize("rival", RIVALS)
def test_a_delete_that_loses_a_race_covers_the_winner(tmp_path, monkeypatch, rival, moment):
    action, expected = RIVALS[rival]
    export = add(tmp_path, range(20), partition="a")

    def win():
        action(tmp_path)
        if moment[0] == "write":  # the delete has no marker yet, so gc may take what it is to read
            collect(tmp_path)

    before_first(monkeypatch, *moment, win)
    assert ids_of(export.delete(IS_GONE)) == expected
    assert_holds(tmp_path, expected)


def test_a_compaction_that_loses_to_a_delete_brings_no_row_back(tmp_path, monkeypatch):
    export = add(tmp_path, range(20))
    before_first(monkeypatch, "create", "/log/", lambda: export.delete(IS_GONE))
    compact(Location.parse(tmp_path), 1 << 20)
    assert_holds(tmp_path, kept(range(20)))


def test_what_cannot_be_deleted_is_refused_before_any_commit(tmp_path):
    export = add(tmp_path / "rows", range(20))
    with pytest.raises(sd.UsageError, match="a view refuses it"):
        export.select(stop=10).delete(IS_GONE)
    with pytest.raises(sd.UsageError, match=r'"usr".*Did you mean "user"'):
        export.delete(pc.field("usr") == GONE)
    for where in (None, "user = 1", pc.field("y")):
        with pytest.raises(sd.UsageError, match="expression"):
            export.delete(where)
    assert sd.open_export(export.uri).version == 0
    table = pa.table({"ids": [[1, 2], [3]]})
    packed = sd.export(table, tmp_path / "packed", features={"ids": "ids"}, pack=sd.Pack(4))
    with pytest.raises(sd.UsageError, match=r'rows are packed \("ids"\)'):
        packed.delete(pc.list_element(pc.field("ids"), 0) == 1)


def test_a_hashed_id_is_not_taken_for_the_users_own(tmp_path):
    features = {"bucket": sd.Categorical("user", hash_buckets=4)}
    table, extras = {"user": list(range(40))}, {"user": "user"}
    export = sd.export(table, tmp_path, features=features, extras=extras)
    with pytest.raises(sd.UsageError, match='"bucket": it is stored hashed'):
        export.delete(pc.field("bucket") == 2)
    assert export.delete(pc.field("user") == 2).num_examples == 39


def test_a_hashed_id_is_refused_beside_other_columns_too(tmp_path):
    table = {"user": list(range(40)), "town": ["a", "b"] * 20}
    features = [sd.Categorical("user", hash_buckets=4), sd.Categorical("town")]
    export = sd.export(table, tmp_path, features=features)
    user, town = pc.field("features", "user"), pc.field("features", "town")
    for where in (user == 2, user.isin([2]) & (town == "a")):
        with pytest.raises(sd.UsageError, match='"user": it is stored hashed'):
            export.delete(where)
    assert export.delete(town == "a").num_examples == 20
