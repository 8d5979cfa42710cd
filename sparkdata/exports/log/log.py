"""The commit log: a numbered series of files, each created whole and only if absent."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise

from sparkdata.errors import (
    CommitUnknownError,
    ExistsError,
    FormatError,
    NotFoundError,
    StorageError,
    UsageError,
)
from sparkdata.exports.log.commit import Commit, commit_from_json, commit_to_json
from sparkdata.exports.log.documents import (
    DamagedError,
    damaged_document,
    encode_document,
    find_document,
    read_document,
)
from sparkdata.exports.log.encodings import Encodings
from sparkdata.exports.log.folder import (
    META,
    ExportFolder,
    export_of,
    job_of,
    new_export_id,
    version_of,
)
from sparkdata.exports.log.snapshot import (
    Snapshot,
    apply_commits,
    snapshot_from_json,
    snapshot_to_json,
)
from sparkdata.messages import Option, printable
from sparkdata.storage.concurrency import map_requests
from sparkdata.storage.location import Location
from sparkdata.storage.retries import UnansweredError

# Opening an export reads the checkpoint and at most this many commits.
_CHECKPOINT_INTERVAL = 5

logger = logging.getLogger(__name__)


class Log:
    def __init__(self, root: Location) -> None:
        self.root = root
        self.folder = ExportFolder(root)
        self.encodings = Encodings(self.folder)

    def export_id(self) -> str | None:
        """None where no log was ever begun."""
        return find_document(self.folder.identity, lambda body: str(body["id"]))

    def check_usable(self) -> None:
        """Raises what begin() would, and writes nothing."""
        if not self._sound_id() and not self.latest():
            self._check_unused()

    def begin(self) -> str:
        """Marks the folder as an export, before any shard is in it. Returns the export's id."""
        return self._sound_id() or self._write_identity()

    def race_hazard(self) -> UsageError | None:
        """The refusal, if of two commits one could be lost and the user has not ruled out two."""
        if self.root.access.has_single_writer:
            return None
        if (hazard := self.folder.identity.race_hazard(self.folder.staging)) is None:
            return None
        return UsageError(
            f"The store of {self.root} {hazard}, so one of two jobs that commit at the same "
            "moment could be lost. If only one writer runs at a time, counting compact and gc, "
            "say so with ",
            Option("storage_options", {"single_writer": True}),
            ".",
        )

    def latest(self) -> Snapshot | None:
        """None before the first commit. Refuses a log with a gap, and a mix of two exports."""
        base = self._usable_checkpoint()
        commits = self._commits_from(base.version + 1 if base else 0)
        snapshot = apply_commits(self.root, base, commits) if commits else base
        if snapshot:
            export_id = None
            with suppress(FormatError):  # readers can do without it
                export_id = self.export_id()
            check_one_export(snapshot, export_id or export_of(snapshot.head.id))
            check_one_history(self.root, [base.head, *commits] if base else commits)
        return snapshot

    def rewind(self, latest: Snapshot, version: int) -> Snapshot:
        if version == latest.version:
            return latest
        if version > latest.version:
            raise NotFoundError(
                f"{self.root} has no version {version}; the newest is {latest.version}."
            )
        if version < latest.first_version:
            raise overwritten_error(latest, version)
        if (snapshot := latest.rewind(self.read_commit(version))) is None:
            commits = map_requests(self.read_commit, range(latest.first_version, version + 1))
            check_one_history(self.root, commits)
            snapshot = apply_commits(self.root, None, commits)
        check_one_export(snapshot, export_of(latest.head.id))
        return snapshot

    def read_checkpoint(self) -> Snapshot | None:
        return find_document(self.folder.checkpoint, partial(snapshot_from_json, self.root))

    def read_commit(self, version: int) -> Commit:
        location = self.folder.commit(version)
        commit = read_document(location, commit_from_json)
        if commit.version != version:
            raise damaged_document(location, f"it holds version {commit.version}")
        return commit

    def try_commit(self, base: Snapshot | None, commit: Commit) -> Snapshot | None:
        """None if another writer took the version first."""
        commit = replace(commit, parent=base.head.id if base else None)
        location = self.folder.commit(commit.version)
        try:
            document = encode_document(commit_to_json(commit))
            location.create(document, self.folder.staging)
        except StorageError as error:
            if self._winner(commit.version, error) != commit.id:
                return None
        snapshot = apply_commits(self.root, base, [commit])
        # After an overwrite nothing older is read again, so no damage there outlives it.
        if commit.operation == "overwrite" or (base and not commit.version % _CHECKPOINT_INTERVAL):
            self._write_checkpoint(snapshot)
        return snapshot

    def _sound_id(self) -> str | None:
        with suppress(DamagedError):
            return self.export_id()
        return None

    def _write_identity(self) -> str:
        """The commits know the id of an export whose own record of it is lost or damaged."""
        latest = self.latest()
        if latest is None:
            self._check_unused()
        export_id = export_of(latest.head.id) if latest else new_export_id()
        document = encode_document({"id": export_id})
        try:
            self.folder.identity.create(document, self.folder.staging)
        except ExistsError:
            if not self._sound_id():
                self._replace(self.folder.identity, document)
        return read_document(self.folder.identity, lambda body: str(body["id"]))

    def _replace(self, location: Location, document: bytes) -> None:
        location.write([document], self.folder.staging)
        location.flush()

    def _check_unused(self) -> None:
        entry = self.root.stat()
        if entry and not entry.is_folder:
            raise ExistsError(f"{self.root} is a file. An export needs a new or empty folder.")
        names = [e.location.name for e in self.root.entries()]
        others = [name for name in names if not name.startswith(".")]
        # A racing writer may have begun the log since we looked.
        if others and others != [META] and not self.export_id():
            example = next(name for name in others if name != META)
            raise ExistsError(
                f'{self.root} already exists and holds "{example}", but is not a sparkdata export. '
                "sparkdata never adds to or overwrites such a folder: choose a new or empty one."
            )

    def _winner(self, version: int, error: StorageError) -> str:
        """The id of the job that has this version, after our create failed or lost its reply."""
        try:
            winner = self.read_commit(version).id
            self.folder.log.flush()  # the create may have failed at this last step
            return winner
        except StorageError as second:
            # A request that timed out can still arrive; one that was refused cannot.
            if isinstance(second, NotFoundError) and not isinstance(error, UnansweredError):
                raise error from None
            raise CommitUnknownError(
                f"It is unknown whether version {version} of {self.root} was committed: {error} "
                "Look at the export before you run the job again. Its shards were kept; "
                "`sparkdata gc` removes them if they are unused."
            ) from None

    def _commits_from(self, first: int) -> list[Commit]:
        """Asks for each by name, so that no stale listing can cut the log short."""
        commits: list[Commit] = []
        while True:
            version = first + len(commits)
            commit = self._find_commit(version)
            if commit is None and not self._goes_on_after(version):
                return commits
            # Either two commits landed just now, or one is lost and the rest would vanish.
            if (commit := commit or self._find_commit(version)) is None:
                raise FormatError(
                    f"{self.folder.commit(version)} is missing, though later commits exist. "
                    "Restore it."
                )
            commits.append(commit)

    def _find_commit(self, version: int) -> Commit | None:
        with suppress(NotFoundError):
            return self.read_commit(version)
        return None

    def _goes_on_after(self, absent: int) -> bool:
        """Whether a commit later than an absent one exists."""
        # Lists from the last commit found: a listing that lacks even that one cannot be trusted.
        start = self.folder.commit(absent - 2).name if absent > 1 else ""
        try:
            listed = [version_of(e.location.name) for e in self.folder.log.entries(after=start)]
        except UnansweredError:
            raise
        except StorageError:  # a web server need not list
            listed = []
        if versions := [version for version in listed if version is not None]:
            return max(versions) > absent
        count = _CHECKPOINT_INTERVAL if absent else 1
        return any(map(self._find_commit, range(absent + 1, absent + 1 + count)))

    def _usable_checkpoint(self) -> Snapshot | None:
        try:
            return self.read_checkpoint()
        except FormatError as error:
            logger.warning("Reading the whole log instead of its checkpoint: %s", printable(error))
            return None

    def _write_checkpoint(self, snapshot: Snapshot) -> None:
        """Only a shortcut: a missing or an older one costs requests, never rows."""
        try:
            document = encode_document(snapshot_to_json(snapshot))
            self._replace(self.folder.checkpoint, document)
        except StorageError as error:
            logger.warning(
                "The commit landed, but its checkpoint was not written: %s", printable(error)
            )


def check_one_export(snapshot: Snapshot, export_id: str) -> None:
    """Every job's id, and so every file's name, begins with the id of its export."""
    if export_of(snapshot.head.id) != export_id:
        raise mixed_error(snapshot.root, f"version {snapshot.version} belongs to another export")
    own = (f"dataset_{export_id}", f"rejected_{export_id}")
    for files in (snapshot.shards, snapshot.rejected):
        if foreign := [f.name for f in files if not f.name.startswith(own) and job_of(f.name)]:
            raise mixed_error(snapshot.root, f"{foreign[0]} belongs to another export")


def check_one_history(root: Location, commits: Sequence[Commit]) -> None:
    """Two copies that were written to separately share their id, but not their commits."""
    for earlier, later in pairwise(commits):
        if later.parent not in (None, earlier.id):
            raise mixed_error(
                root, f"version {later.version} follows another version {earlier.version}"
            )


def mixed_error(root: Location, sign: str) -> FormatError:
    return FormatError(
        f"{root} is a mix of two exports, as when one is copied over another: {sign}. "
        "Copy the export to a new or empty folder instead."
    )


def overwritten_error(latest: Snapshot, version: int) -> NotFoundError:
    return NotFoundError(
        f"Version {version} of {latest.root} is gone: version {latest.first_version} overwrote it. "
        "Open the export again to read the new data."
    )
