"""Stores that fail and writers that die. Each test ends by comparing row ids."""

import errno
import math
import os
import stat
from dataclasses import replace

import numpy as np
import pytest

import sparkdata as sd
from sparkdata.encoding.encoding import Encoding
from sparkdata.errors import CommitUnknownError, NotFoundError, StorageError, UsageError
from sparkdata.exports.upkeep.gc import gc
from sparkdata.exports.write.job import Job
from sparkdata.exports.write.publish import publish
from sparkdata.exports.write.writer import Ticket, write_attempt
from sparkdata.model.bad_row import BadRow
from sparkdata.model.encoded import Encoded
from sparkdata.storage.location import Location
from sparkdata.storage.stores.s3 import S3Store
from tests.support.exports import numbered, row_ids
from tests.support.layout import append, assert_holds, newest, root_of, top_level
from tests.support.servers import Place
from tests.support.storage_fixtures import on_each_store
from tests.support.writer_process import run_writers

pytestmark = pytest.mark.usefixtures("quick_retries")
OLD, NEW = list(range(10)), list(range(100, 120))
COMMIT = "0001.jsonl"
NO_COLUMNS = Encoding((), "DataSet")


@pytest.fixture
def on_disk(tmp_path, faulty_disk):
    place = Place(f"faulty://{tmp_path}")
    append(place, 0, 5, 10)
    return place


@pytest.fixture
def on_s3(s3, s3_proxy):
    place = s3.place(port=s3_proxy.port)
    append(place, 0, 5, 10)
    return place


@pytest.mark.parametrize("mode", ["append", "overwrite"])
@pytest.mark.parametrize(
    ("path", "effect", "complaint"),
    [
        ("_1.bin", "short", r"wrote [\d,]+ bytes to dataset_\w+_1\.bin, but the store has"),
        (COMMIT, "short", r"accepted [\d,]+ bytes, but kept"),
        (".open", "full", "No space left"),
        ("_1.bin", "full", r"_1\.bin: No space left"),
        (COMMIT, "full", "No space left"),
    ],
)
def test_a_short_write_or_a_full_disk_commits_nothing(
    on_disk, faulty_disk, mode, path, effect, complaint
):
    faulty_disk.inject("write", path, effect)
    with pytest.raises(StorageError, match=complaint):
        append(on_disk, 100, 110, 120, mode=mode)
    assert_holds(on_disk, OLD)
    append(on_disk, 100, 110, 120)
    assert_holds(on_disk, OLD + NEW)


def test_a_checkpoint_that_cannot_be_written_fails_no_commit(on_disk, faulty_disk, caplog):
    faulty_disk.inject("write", "checkpoint.jsonl", "full")
    for start in range(10, 15):
        append(on_disk, start, start + 1)
    assert "checkpoint was not written" in caplog.text
    assert_holds(on_disk, range(15))


def test_old_shards_that_cannot_be_deleted_are_left_to_gc(on_disk, faulty_disk, caplog):
    faulty_disk.inject("delete", ".bin", PermissionError("read-only"))
    assert row_ids(append(on_disk, 100, 120, mode="overwrite")) == NEW
    assert "sparkdata gc" in caplog.text
    gc(root_of(on_disk), 0)
    assert_holds(on_disk, NEW)


@pytest.mark.parametrize("has_landed", [False, True])
def test_ctrl_c_during_the_commit(on_disk, monkeypatch, has_landed):
    create = Location.create

    def interrupted(*arguments):
        if has_landed:
            create(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Location, "create", interrupted)
        with pytest.raises(KeyboardInterrupt):
            append(on_disk, 100, 120)
    gc(root_of(on_disk), 0)
    assert_holds(on_disk, OLD + NEW * has_landed)


@pytest.mark.parametrize("mode", ["error", "append", "overwrite"])
def test_a_commit_and_all_that_it_needs_are_on_disk(tmp_path, monkeypatch, mode):
    """A power cut keeps a file's content, and a folder's names, as they were when last flushed."""
    kept, fsync, link = {}, os.fsync, os.link
    folder = tmp_path / "new" / "export"

    def flush(file):
        status = os.fstat(file)
        kept[status.st_ino] = os.listdir(file) if stat.S_ISDIR(status.st_mode) else status.st_size
        fsync(file)

    def assert_kept(*patterns):
        for path in (path for pattern in patterns for path in folder.rglob(pattern)):
            assert kept.get(path.stat().st_ino) == path.stat().st_size, path
            while path != tmp_path:
                assert path.name in kept.get(path.parent.stat().st_ino, ()), path
                path = path.parent

    def commit(source, target):
        if "/log/" in target:
            assert_kept("*.bin", "*.jsonl")
        link(source, target)

    monkeypatch.setattr(os, "fsync", flush)
    monkeypatch.setattr(os, "link", commit)
    for _ in range(1 if mode == "error" else 2):
        with Job(Location.parse(folder)) as job:
            part = replace(Encoded.of(numbered(0, 5)), bad_rows=[BadRow("no number", "x")])
            written = write_attempt(Ticket(job.log.root, job.id, skip_bad_rows=True), [part] * 3)
            publish(job, [written], mode, NO_COLUMNS)
        assert_kept("*.bin", "0*.jsonl")


@pytest.mark.parametrize("rows", [10, 10_000], ids=["at the commit", "during the task"])
def test_a_write_that_the_disk_lost_is_not_committed(tmp_path, monkeypatch, rows):
    """Linux reports it to the first flush alone."""
    errors, fsync = [OSError(errno.EIO, "Input/output error")], os.fsync

    def flush(file):
        if errors and os.fstat(file).st_size > rows * 1024 and stat.S_ISREG(os.fstat(file).st_mode):
            raise errors.pop()
        fsync(file)

    monkeypatch.setattr(os, "fsync", flush)
    with pytest.raises(StorageError, match=r"Could not flush .*dataset_.*: Input/output error"):
        sd.export([sd.DataSet(np.ones((rows, 256), np.float32))], tmp_path / "x")
    assert not [*tmp_path.rglob("*.bin"), *tmp_path.rglob("0*.jsonl")]


@on_each_store
@pytest.mark.parametrize(
    ("moment", "action", "expected"),
    [
        ("writing", "append", OLD),
        ("before commit", "overwrite", OLD),
        ("before commit", "compact", OLD),
        ("after commit", "append", OLD + NEW),
        ("after commit", "overwrite", NEW),
        ("after commit", "compact", OLD),
        ("rewriting", "delete", OLD),
        ("before commit", "delete", OLD),
        ("after commit", "delete", OLD[:4] + OLD[6:]),
        ("retiring", "delete", OLD[:4] + OLD[6:]),
    ],
)
def test_a_killed_writer_commits_all_or_nothing_and_gc_tidies(place, moment, action, expected):
    append(place, 0, 5, 10)
    assert run_writers(place, ("die", moment, action)) == [None]
    assert row_ids(newest(place)) == expected
    assert gc(root_of(place), 0).removed
    assert_holds(place, expected)
    append(place, 500, 501)
    assert_holds(place, [*expected, 500])


def test_a_first_job_that_was_killed_can_be_run_again(tmp_path):
    place = Place(str(tmp_path))
    assert run_writers(place, ("die", "before commit", "error")) == [None]
    with pytest.raises(NotFoundError):
        newest(place)
    gc(root_of(place), 0)
    assert top_level(place) == []
    append(place, 100, 120, mode="error")
    assert_holds(place, NEW)


@pytest.mark.servers
@pytest.mark.parametrize("fault", ["throttle", "drop", "lose_reply"])
def test_every_kind_of_request_may_fail_a_few_times(on_s3, s3_proxy, fault):
    requests = [("PUT", path) for path in (".open", "_0.bin", ".committing", COMMIT)]
    requests += [("GET", "list-type"), ("GET", "/log/"), ("HEAD", ".open"), ("DELETE", ".bin")]
    rules = [s3_proxy.inject(fault, method, path, times=3) for method, path in requests]
    assert append(on_s3, 100, 110, 120, mode="overwrite").version == 1
    assert [rule.hits for rule in rules] == [3] * len(rules)
    assert_holds(on_s3, NEW)


@pytest.mark.servers
def test_a_commit_whose_replies_are_all_lost_lands_once(on_s3, s3_proxy):
    s3_proxy.inject("lose_reply", "PUT", COMMIT, times=math.inf)
    append(on_s3, 100, 120)
    assert_holds(on_s3, OLD + NEW)


@pytest.mark.servers
@pytest.mark.parametrize(("fault", "expected"), [("lose_reply", OLD + NEW), ("drop", OLD)])
def test_an_unknown_outcome_keeps_the_shards(on_s3, s3_proxy, fault, expected):
    s3_proxy.inject(fault, "PUT", COMMIT, times=math.inf)
    s3_proxy.inject(None, "GET", COMMIT)  # the look at the log before the commit
    s3_proxy.inject("drop", "GET", COMMIT, times=math.inf)
    with pytest.raises(CommitUnknownError, match="unknown whether version 1"):
        append(on_s3, 100, 120)
    s3_proxy.heal()
    assert len(top_level(on_s3)) == 3
    gc(root_of(on_s3), 0)
    assert_holds(on_s3, expected)


@pytest.mark.servers
@pytest.mark.parametrize(
    ("fault", "path", "complaint"),
    [
        ("deny", COMMIT, "Could not create .*AccessDenied"),
        ("swallow", COMMIT, "Could not create"),
        ("swallow", "_0.bin", "the store does not have the file"),
    ],
)
def test_a_refused_or_forgotten_write_commits_nothing(on_s3, s3_proxy, fault, path, complaint):
    s3_proxy.inject(fault, "PUT", path)
    with pytest.raises(StorageError, match=complaint):
        append(on_s3, 100, 120)
    assert_holds(on_s3, OLD)


@pytest.mark.servers
def test_a_store_that_ignores_conditions_is_found_out(s3, monkeypatch):
    upload = S3Store.upload
    monkeypatch.setattr(S3Store, "upload", lambda *given, exclusive: upload(*given, False))
    place = s3.place()
    append(place, 0, 10, mode="error")
    with pytest.raises(UsageError, match="ignores conditional writes"):
        append(place, 100, 120)
    assert_holds(place, OLD)
