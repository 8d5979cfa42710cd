"""Writers that leave files behind, and keep an index of those that count.

They are Spark's stream sinks, Databricks' jobs, and Hugging Face's save_to_disk.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeAlias
from urllib.parse import unquote

from sparkdata.errors import DataError, NotFoundError, StorageError
from sparkdata.messages import printable, quoted
from sparkdata.sources.files import InputFile
from sparkdata.storage.concurrency import map_requests
from sparkdata.storage.location import Location
from sparkdata.storage.retries import UnansweredError

# For an index and some of the files beside it: those that it does not count.
Rule: TypeAlias = Callable[[Location, Sequence[InputFile]], list[InputFile]]

_BATCH = re.compile(r"(\d+)(\.compact)?")
_JOB = re.compile(r"-tid-(\d+)-")
_STATE, _MARKERS = "state.json", "_committed_*"


def indexed_files(
    files: list[InputFile], logs: Iterable[Location], named: Collection[Location]
) -> list[InputFile]:
    """Those that no index disowns. It is an error if one does so to a file that was named."""
    checks: list[tuple[Rule, Location, list[InputFile]]] = []
    for log in logs:
        inside = (log.parent / "").path
        if own := [file for file in files if file.location.path.startswith(inside)]:
            checks.append((_not_in_sink, log, own))
    saved, of_jobs = defaultdict(list), defaultdict(list)
    for file in files:
        if file.extension == "arrow":
            saved[file.location.parent].append(file)
        elif _JOB.search(file.location.name):
            of_jobs[file.location.parent].append(file)
    checks += [(_not_saved, folder / _STATE, own) for folder, own in saved.items()]
    checks += [(_not_committed, folder / _MARKERS, own) for folder, own in of_jobs.items()]

    disowned: set[InputFile] = set()
    for (_, index, _), found in zip(checks, map_requests(_check, checks), strict=True):
        disowned.update(found)
        if refused := [f for f in found if f.location in named or len(disowned) == len(files)]:
            raise DataError(
                f"{refused[0]} is left over or unfinished: {printable(index)} does not count it. "
                "Give the folder or a glob, with files that were committed."
            )
    return [file for file in files if file not in disowned] if disowned else files


def _check(check: tuple[Rule, Location, list[InputFile]]) -> list[InputFile]:
    rule, index, files = check
    try:
        return rule(index, files)
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(
            f"{printable(index)} says which files count, but is damaged ({printable(error)}). "
            f"Write {quoted(index.parent)} again, or copy the files to read to another folder."
        ) from None


def _not_in_sink(log: Location, files: Sequence[InputFile]) -> list[InputFile]:
    """Each batch has a file in the log. A compact one also stands for all before it."""
    batches = {int(it[1]): it for e in log.entries() if (it := _BATCH.fullmatch(e.location.name))}
    first = max((number for number, name in batches.items() if name[2]), default=0)
    numbers = range(first, max(batches, default=-1) + 1)
    for number in numbers:
        if number not in batches:
            raise ValueError(f"it lacks batch {number}")
    texts = map_requests(lambda number: (log / batches[number][0]).read(), numbers)
    entries = (json.loads(line) for text in texts for line in text.splitlines()[1:])
    actions = {unquote(entry["path"]): entry["action"] for entry in entries}
    added = [path.split("/") for path, action in actions.items() if action == "add"]
    # By the ends of the paths, since the folder may have been moved or mounted elsewhere.
    ends = {f: tuple(f.location.path[len((log.parent / "").path) :].split("/")) for f in files}
    listed = {tuple(path[-depth:]) for depth in set(map(len, ends.values())) for path in added}
    return [file for file in files if ends[file] not in listed]


def _not_committed(markers: Location, files: Sequence[InputFile]) -> list[InputFile]:
    """A file's name holds its job. Markers are deleted some time after a job has committed."""
    folder = markers.parent
    names = {entry.location.name for entry in folder.entries(prefix="_")}
    added, removed = set(), set()
    for name in (name for name in names if name.startswith("_committed_")):
        commit = json.loads((folder / name).read())
        added.update(commit["added"])
        removed.update(commit["removed"])

    def counts(name: str) -> bool:
        job = _JOB.findall(name)[0]
        is_tracked = f"_started_{job}" in names or f"_committed_{job}" in names
        return name not in removed and (name in added or not is_tracked)

    return [file for file in files if not counts(file.location.name)]


def _not_saved(state: Location, files: Sequence[InputFile]) -> list[InputFile]:
    try:
        stated = json.loads(state.read())
    except UnansweredError:
        raise
    except StorageError:  # absent, or the user has access to the named files only
        return []
    if "_data_files" not in stated:
        return []
    listed = {each["filename"] for each in stated["_data_files"]}
    for name in sorted(listed - {file.location.name for file in files}):
        if not (state.parent / name).stat():
            raise NotFoundError(
                f"{printable(state)} lists {quoted(name)}, which is missing. Copy the folder again."
            )
    return [file for file in files if file.location.name not in listed]
