"""The driver's side of a write: only it knows which attempts won, so only it commits."""

import logging
import os
import random
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Self

from sparkdata.errors import (
    CommitUnknownError,
    ExistsError,
    SparkDataError,
    StorageError,
)
from sparkdata.exports.log.commit import Commit, RejectedFile, Shard
from sparkdata.exports.log.documents import encode_document, find_document
from sparkdata.exports.log.folder import job_of, new_job_id
from sparkdata.exports.log.log import Log
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.messages import Option, printable
from sparkdata.storage.concurrency import map_requests
from sparkdata.storage.location import Entry, Location

logger = logging.getLogger(__name__)

_own_jobs: deque[tuple[int, str]] = deque(maxlen=1000)  # with the process, which may fork


class Job:
    """From construction to close(), tasks may write under this job's id.

    Closing removes every file of the job that its commit, if any, does not list. Until they are
    gone it has a marker, by which gc tells them from those of a commit that was lost.

    A job raises its committing marker and then looks for its open one; gc removes the open one
    and then looks for the other. So at least one of the two learns of the other in time.
    """

    def __init__(self, root: Location, starts_afresh: bool = False) -> None:
        """`starts_afresh`: it creates or overwrites the export, and so keeps no commit's rows."""
        self.log = Log(root)
        self._folder = self.log.folder
        self.id = new_job_id(self.log.begin())
        _own_jobs.append((os.getpid(), self.id))
        self._open = self._folder.open_marker(self.id)
        self._committing = self._folder.committing_marker(self.id)
        self._agreed = self._folder.agreed_encoding(self.id)
        self._commit: Commit | None = None  # one that has landed, or may have
        self._is_in_doubt = False
        hazard = self.log.race_hazard()
        # Markers are empty, since closing an HDFS file that has a block can take half a second.
        self._open.write([], self._folder.staging)
        # Of two jobs that overlap, at least the later one sees the other's marker.
        if hazard and not (starts_afresh and len(self._folder.jobs.entries()) <= 1):
            self._open.delete()
            raise hazard

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def commit(
        self,
        files: Iterable[Shard | RejectedFile],
        propose: Callable[[Snapshot | None], Commit | None],
    ) -> tuple[Snapshot | None, Snapshot | None]:
        """The export before and after. `propose` runs anew after each lost race.

        It may refuse by raising, or return None if there is nothing left to do.
        """
        if self._commit:
            raise StorageError(f"A job commits once, and this one on {self.log.root} already has.")
        self._committing.write([], self._folder.staging)
        unflushed = self._check_stored({file.name: file.size for file in files})
        pause = 0.005
        while True:
            before = self.log.latest()
            commit = propose(before)
            if commit is None:
                return before, before
            map_requests(Location.flush, [*unflushed, *{file.parent for file in unflushed}])
            unflushed = []
            self._check_open()
            if after := self._try_commit(before, commit):
                self._retire(before, after)
                return before, after
            time.sleep(random.uniform(0, pause))
            pause = min(2 * pause, 1.0)

    def close(self) -> None:
        with tidying(self.log.root):
            if self._commit:
                self._open.delete()
                self._remove_all_but(self._commit.file_names())
            else:
                with self._ended():
                    self._remove_all_but(())
            if not self._is_in_doubt:
                self._committing.delete()

    def abandon(self) -> None:
        """close(), from a process that cannot know whether another has tried to commit."""
        with tidying(self.log.root), self._ended():
            if not self._committing.stat():
                latest = self.log.latest()
                self._remove_all_but(latest.file_names() if latest else set())

    def agree_on_encoding(self, propose: Callable[[], Mapping[str, Any]]) -> dict[str, Any] | None:
        """For tasks that nobody could tell beforehand: the first proposal holds for all."""
        if (agreed := self.agreed_encoding()) is not None:
            return agreed
        with suppress(ExistsError):
            self._agreed.create(encode_document(propose()), self._folder.staging)
        if not self._open.stat():  # too late for close() to find it
            self._agreed.delete()
        return self.agreed_encoding()

    def agreed_encoding(self) -> dict[str, Any] | None:
        return find_document(self._agreed, dict)

    @contextmanager
    def _ended(self) -> Iterator[None]:
        """If the sweep fails, the marker stays for gc."""
        self._folder.end_job(self.id)
        yield
        self._folder.ended_marker(self.id).delete()

    def _remove_all_but(self, keep: Collection[str]) -> None:
        files = [*self._stored_files(), *self._own(self._folder.staging.entries())]
        map_requests(Location.delete, [f.location for f in files if f.location.name not in keep])

    def _try_commit(self, before: Snapshot | None, commit: Commit) -> Snapshot | None:
        # From here until we know better, even Ctrl-C must leave the files alone.
        self._commit, self._is_in_doubt = commit, True
        try:
            after = self.log.try_commit(before, commit)
        except CommitUnknownError:
            raise
        except StorageError:
            self._commit, self._is_in_doubt = None, False
            raise
        self._commit, self._is_in_doubt = commit if after else None, False
        if after and not before:
            self._check_gc_stayed_away()
        return after

    def _retire(self, before: Snapshot | None, after: Snapshot) -> None:
        if before and (retired := set(after.head.retired_names())):
            with tidying(self.log.root):
                names = [shard.name for shard in before.shards if shard.name in retired]
                map_requests(self._folder.retire, names)

    def _stored_files(self) -> list[Entry]:
        shards = self._folder.root.entries(prefix=f"dataset_{self.id}")
        return self._own([*shards, *self._folder.rejected.entries(prefix=f"rejected_{self.id}")])

    def _own(self, entries: list[Entry]) -> list[Entry]:
        return [entry for entry in entries if job_of(entry.location.name) == self.id]

    def _check_open(self) -> None:
        if not self._open.stat():
            raise StorageError(
                f"Nothing was committed to {self.log.root}: this job's marker is gone, so gc or "
                "someone else took it for dead. Run it again, and give gc a longer --older-than."
            )

    def _check_gc_stayed_away(self) -> None:
        """gc stops a commit by making one of its own, which it cannot do before the first."""
        try:
            marker = self._open.stat()
        except StorageError:
            return  # the commit has landed, and that is what the caller must hear
        if marker is None:
            raise CommitUnknownError(
                f"gc took this job for dead while it made the first commit to {self.log.root}, "
                "and may have removed its shards. Export again with ",
                Option("mode", "overwrite"),
                ", and give gc a longer --older-than.",
            )

    def _check_stored(self, sizes: dict[str, int]) -> list[Location]:
        stored = {entry.location.name: entry for entry in self._stored_files()}
        for name, size in sizes.items():
            entry = stored.get(name)
            if entry is None or entry.size != size:
                self._check_open()
                found = f"has {entry.size:,}" if entry else "does not have the file"
                hint = "Check the store, and run the job again."
                if self.log.root.is_local and not entry:
                    hint = "If the executors do not share this disk, write to s3:// or hdfs://."
                raise StorageError(
                    f"Nothing was committed to {self.log.root}: a task wrote {size:,} bytes to "
                    f"{name}, but the store {found}. {hint}"
                )
        return [stored[name].location for name in sizes]


def is_own_job(job_id: str) -> bool:
    """Whether this process ran it."""
    return (os.getpid(), job_id) in _own_jobs


@contextmanager
def tidying(root: Location) -> Iterator[None]:
    """A failure to clean up must not hide the job's own outcome."""
    try:
        yield
    except SparkDataError as error:
        logger.warning(
            "Unused files may remain; run `sparkdata gc %s`. %s", printable(root), printable(error)
        )
