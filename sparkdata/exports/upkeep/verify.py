"""Reads all of one version of an export, and reports everything that is wrong with it."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sparkdata.codec.trailer import damaged
from sparkdata.codec.versioning import checksum
from sparkdata.errors import FormatError, NotFoundError, StorageError, message_of
from sparkdata.exports.log.commit import Commit, RejectedFile, Shard
from sparkdata.exports.log.folder import ExportFolder, export_of
from sparkdata.exports.log.log import Log, check_one_history, mixed_error
from sparkdata.exports.log.missing_files import (
    missing_encoding_explained,
    missing_file_error,
    replaced_error,
)
from sparkdata.exports.log.snapshot import Snapshot, apply_commits
from sparkdata.exports.read.shards import open_shard, shards_at_once
from sparkdata.exports.upkeep.unclaimed import by_job, unclaimed
from sparkdata.exports.views import whole_of
from sparkdata.storage.concurrency import map_requests
from sparkdata.storage.retries import UnansweredError

_BYTES_IN_FLIGHT = 256 << 20


def verify(snapshot: Snapshot, advance: Callable[[int], None] | None = None) -> None:
    """Raises one error that names every damaged or missing file.

    It is a FormatError if any is damaged, or else a StorageError. `advance` is called, from
    any thread, with the size of each shard that has been checked.
    """

    def check_shard(shard: Shard) -> None:
        try:
            open_shard(snapshot, shard).read_arrays()
        finally:
            if advance:
                advance(shard.size)

    threads = shards_at_once(snapshot.shards, _BYTES_IN_FLIGHT)
    problems = _problems_of_metadata(snapshot)
    problems += _problems([partial(check_shard, shard) for shard in snapshot.shards], threads)
    messages = list(dict.fromkeys(map(message_of, problems)))
    if len(messages) == 1:
        raise problems[0]
    if messages:
        is_damaged = any(isinstance(problem, FormatError) for problem in problems)
        heading = f"{snapshot.root} has {len(messages):,} problems:"
        raise (FormatError if is_damaged else StorageError)(
            heading, *(part for message in messages for part in ("\n  ", message))
        )


def _problems(checks: Sequence[Callable[[], object]], threads: int) -> list[Exception]:
    def run(check: Callable[[], object]) -> Exception | None:
        try:
            check()
        except UnansweredError:
            raise  # says nothing of the file, and every other would wait as long
        except (FormatError, StorageError) as error:
            return type(error)(message_of(error))  # its traceback holds a whole shard
        return None

    return [problem for problem in map_requests(run, checks, threads) if problem]


def _problems_of_metadata(snapshot: Snapshot) -> list[Exception]:
    """Commits before the last overwrite are no part of any version."""
    if not snapshot.has_log:
        return []  # DL4J wrote this folder
    log = Log(snapshot.root)
    commits: dict[int, Commit] = {}

    def read_commit(version: int) -> None:
        commits[version] = log.read_commit(version)

    versions = range(snapshot.first_version, snapshot.version + 1)
    problems = _problems([partial(read_commit, version) for version in versions], 16)
    checks: list[Callable[[], object]] = [
        partial(_check_identity, log, snapshot),
        log.read_checkpoint,
    ]
    if not problems:
        history = [commits[version] for version in versions]
        checks.append(partial(_check_history, log, whole_of(snapshot), history))
        checks.append(partial(_check_no_commit_is_lost, log, export_of(snapshot.head.id)))
    # A checkpoint of format 1 may lack the checksums that the commits have.
    committed = {file.name: file for commit in commits.values() for file in commit.rejected}
    checks += [
        partial(read_rejected, snapshot, committed.get(f.name, f)) for f in snapshot.rejected
    ]
    if snapshot.head.encoding:
        checks.append(partial(_check_encoding, log, snapshot, snapshot.head.encoding))
    return problems + _problems(checks, 16)


def _check_identity(log: Log, snapshot: Snapshot) -> None:
    if (export_id := log.export_id()) is None:
        raise NotFoundError(f"{log.folder.identity} is missing. The next job will write it again.")
    if export_id != export_of(snapshot.head.id):
        raise replaced_error(log.root)


def _check_encoding(log: Log, snapshot: Snapshot, digest: str) -> None:
    with missing_encoding_explained(snapshot):
        log.encodings.read(digest)


def _check_history(log: Log, snapshot: Snapshot, commits: Sequence[Commit]) -> None:
    """A checkpoint hides from readers the commits that it was not made from."""
    latest = log.latest()
    if latest and export_of(latest.head.id) != export_of(snapshot.head.id):
        raise replaced_error(log.root)
    check_one_history(log.root, commits)
    if apply_commits(log.root, None, commits).shards != snapshot.shards:
        raise mixed_error(log.root, f"its commits do not add up to version {snapshot.version}")


def _check_no_commit_is_lost(log: Log, export_id: str) -> None:
    """Without its newest commits, an export looks like a whole older version."""
    try:
        stored = by_job(log.folder.with_rows, export_id)
        markers = by_job([log.folder.jobs], export_id)
    except UnansweredError:
        raise
    except StorageError:  # a web server need not list
        return
    if lost := unclaimed(log, stored, markers, log.latest()):
        raise FormatError(
            f"The log of {log.root} seems to have lost a commit: neither a commit nor a job "
            f"accounts for {lost[0].location.name} ({len(lost):,} such in all). Restore the "
            f"missing files of {log.folder.log}, or give up those rows with "
            "`sparkdata gc --remove-unclaimed`."
        )


def read_rejected(snapshot: Snapshot, file: RejectedFile) -> list[dict[str, Any]]:
    location = ExportFolder(snapshot.root).rejected / file.name
    try:
        data = location.read()
    except NotFoundError:
        raise missing_file_error(snapshot.root, snapshot.version, location) from None
    if file.checksum not in (None, checksum(data)):
        raise damaged(str(location), "its checksum is wrong")
    try:
        rows = list(json.loads(b"[" + b",".join(data.splitlines()) + b"]"))
    except ValueError:
        raise damaged(str(location), "it is not JSON Lines") from None
    if (len(rows), len(data)) != (file.num_rows, file.size):
        expected = f"{file.num_rows:,} rows in {file.size:,} bytes"
        raise damaged(str(location), f"expected {expected}, found {len(rows):,} in {len(data):,}")
    return rows
