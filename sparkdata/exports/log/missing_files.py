"""The errors for a file that a version lists, but that has since been removed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sparkdata.errors import NotFoundError
from sparkdata.exports.log.folder import export_of, job_of
from sparkdata.exports.log.log import Log, overwritten_error
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.storage.location import Location


def missing_file_error(root: Location, version: int, file: Location) -> NotFoundError:
    """For a shard or a file of rejected rows. Reads the log, unless DL4J named the file."""
    log, job = Log(root), job_of(file.name)
    if job and (latest := log.latest()):
        if gone := _replaced_or_overwritten(latest, job, version):
            return gone
        if file.name not in latest.file_names():
            later = (log.read_commit(v) for v, _ in latest.retirements if v > version)
            commit = next((each for each in later if file.name in each.retired_names()), None)
            if commit is None:
                return replaced_error(root)
            if commit.operation == "compact":
                cause, advice = "it was compacted", "; it has the same rows"
            elif commit.rewrites or commit.rejected_rewrites:
                cause, advice = f"version {commit.version} deleted rows", ""
            else:
                verb = "deleted" if commit.operation == "delete" else "replaced"
                cause, advice = f"version {commit.version} {verb} a partition", ""
            return NotFoundError(
                f"Version {version} of {root} is gone: {cause}, and gc has removed "
                f"{file.name}. Open the export again{advice}."
            )
    kind = "shard" if file.parent == root else "file"
    return NotFoundError(f"The {kind} {file} is missing. Restore it, or export again.")


@contextmanager
def missing_encoding_explained(snapshot: Snapshot) -> Iterator[None]:
    """Around the reading of a version's encoding."""
    try:
        yield
    except NotFoundError as error:
        raise _missing_encoding_error(snapshot, error) from None


def replaced_error(root: Location) -> NotFoundError:
    return NotFoundError(
        f"The export that was opened at {root} is gone, and another has taken its place. "
        "Open it again to read the new data."
    )


def _replaced_or_overwritten(latest: Snapshot, job_id: str, version: int) -> NotFoundError | None:
    if export_of(job_id) != export_of(latest.head.id):
        return replaced_error(latest.root)
    return overwritten_error(latest, version) if version < latest.first_version else None


def _missing_encoding_error(snapshot: Snapshot, error: NotFoundError) -> NotFoundError:
    log = Log(snapshot.root)
    if (latest := log.latest()) and latest.head.id != snapshot.head.id:
        if gone := _replaced_or_overwritten(latest, snapshot.head.id, snapshot.version):
            return gone
        with suppress(NotFoundError):
            # Only a delete stores an encoding that is whole without the earlier files.
            if latest.head.encoding and log.encodings.read(latest.head.encoding):
                return NotFoundError(
                    f"Version {snapshot.version} of {snapshot.root} is gone: a later one deleted "
                    "rows, and gc has removed its encoding. Open the export again."
                )
    return NotFoundError(f"{error} It holds the export's encoding. Restore it, or export again.")
