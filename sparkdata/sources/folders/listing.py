"""From a path, a folder or a glob to the files that it means."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from sparkdata.errors import DataError, NotFoundError
from sparkdata.messages import printable, quoted
from sparkdata.sources.files import InputFile
from sparkdata.sources.folders.indexes import indexed_files
from sparkdata.sources.folders.logs import DELTA_LOG, log_in_path, logs_above, refuse_tables
from sparkdata.sources.folders.splits import refuse_mixed_splits
from sparkdata.sources.images.files import IMAGE_EXTENSIONS
from sparkdata.storage.globs import glob
from sparkdata.storage.location import Entry, Location, StorageOptions

_CLUTTER = ("Thumbs.db", "desktop.ini", "_$folder$")
# Hidden names that are no data, whatever they end in.
_MACHINERY = re.compile(
    r"_(SUCCESS|temporary|sparkdata|(common_|spark_)?metadata|(committed|started)_.*)|__MACOSX"
    r"|\..*|~\$.*"
)
_NO_UNDERSCORE = "[!_]"


@dataclass(frozen=True)
class Listing:
    pattern: Location
    files: list[InputFile]
    folders: list[Location]  # those that the pattern matches, or that hold the files it matches
    hidden: list[InputFile] = field(default_factory=list)  # for their "_", and no known clutter
    logs: set[Location] = field(default_factory=set)  # seen on the way

    def only(self, is_kept: Callable[[InputFile], bool]) -> "Listing":
        files, hidden = (list(filter(is_kept, each)) for each in (self.files, self.hidden))
        return replace(self, files=files, hidden=hidden)

    @property
    def is_one_file(self) -> bool:
        return [file.location for file in self.files[:1]] == [self.pattern]


def files_to_read(listings: Sequence[Listing]) -> list[InputFile]:
    """Without those that an index disowns. Refuses what would lose rows, or mix splits."""
    files = listed_files(listings)
    if len(listings) == 1 and listings[0].is_one_file:
        return files
    named = {listing.pattern for listing in listings if listing.is_one_file}
    found = [listing for listing in listings if not listing.is_one_file]
    tables = [listing for listing in listings if not _photos(listing.files)]
    logs = logs_above([folder for listing in tables for folder in listing.folders], files)
    logs = logs.union(*(listing.logs for listing in found))
    if any(log.name == DELTA_LOG for log in logs):  # refuse_tables() will end this function
        for listing in found:
            refuse_mixed_splits(listing.files, listing.pattern)
    refuse_tables(logs, files, named)
    files = indexed_files(files, logs, named)
    kept = {file.location for file in files}
    for listing in found:
        own = [file for file in listing.files if file.location in kept]
        data = _photos(own) or own  # a train.txt beside photos only lists some of them
        refuse_mixed_splits(data, listing.pattern)
        _refuse_hidden_data([file for file in listing.hidden if file.location not in kept], data)
    return files


def listed_files(listings: Sequence[Listing]) -> list[InputFile]:
    """A file comes as often as one pattern is repeated, however many others match it too."""
    files, given, taken = [], Counter[Location](), Counter[Location]()
    for listing in listings:
        given[listing.pattern] += 1
        for file in listing.files:
            if taken[file.location] < given[listing.pattern]:
                files.append(file)
                taken[file.location] += 1
    return files


def find_files(uri: str, storage_options: StorageOptions, recursive: bool = True) -> Listing:
    """Sorted by path. Hidden files count only where the path spells out their first character."""
    pattern = Location.parse(uri, storage_options)
    matches, shown = glob(pattern), printable(pattern)
    if not matches:
        is_glob = any(mark in pattern.path for mark in "*?[{")
        raise NotFoundError(f"No file matches {shown}." if is_glob else f"{shown} does not exist.")
    if matches[0].location.path == pattern.path and not matches[0].is_folder:
        return Listing(pattern, [InputFile(matches[0].location, matches[0].size)], [pattern.parent])

    found: dict[str, Entry] = {}
    for match in matches:
        inside = [match]
        if match.is_folder:
            inside = match.location.walk() if recursive else match.location.entries()
        found |= {entry.location.path: entry for entry in inside if not entry.is_folder}

    # What the pattern spells out is its root; the rest of each path was found.
    paths = [each.path.rstrip("/") for each in (pattern, matches[0].location, matches[-1].location)]
    steps = list(zip(*(path.split("/") for path in paths), strict=False))
    depth = next((at for at, names in enumerate(steps) if len(set(names)) > 1), len(steps))
    asked_for = {name[:1] for name in paths[0].split("/")[depth:]}
    files, hidden, photos, logs = [], [], [], set()
    for path in sorted(found):
        *folders, name = names = path.split("/")[depth:] or [found[path].location.name]
        file = InputFile(found[path].location, found[path].size, tuple(folders))
        hiding = [each for each in names if _is_hidden(each) and each[0] not in asked_for]
        if log := log_in_path(file.location, names):
            logs.add(log)
        elif not hiding:
            files.append(file)
        elif hiding == [name] and name[0] == "_" and file.extension in IMAGE_EXTENSIONS:
            photos.append(file)  # some cameras begin their names so
        elif file.size and not any(map(_MACHINERY.fullmatch, hiding)):
            hidden.append(file)
    if photos and (_photos(files) or not files):  # a picture beside tables is no data
        files = sorted(files + photos, key=lambda file: file.location.path)
    starts = [match.location if match.is_folder else match.location.parent for match in matches]
    return Listing(pattern, files, starts, [] if _NO_UNDERSCORE in pattern.path else hidden, logs)


def _photos(files: Sequence[InputFile]) -> list[InputFile]:
    return [file for file in files if file.extension in IMAGE_EXTENSIONS]


def _refuse_hidden_data(hidden: Sequence[InputFile], data: Sequence[InputFile]) -> None:
    """Spark would pass over it, and torchvision would read it."""
    kinds = {file.extension for file in data} - {""} if hidden else set()
    kinds |= IMAGE_EXTENSIONS if kinds & IMAGE_EXTENSIONS else set()
    if file := next((file for file in hidden if file.extension in kinds), None):
        root = file.location.parent
        for _ in file.folders:
            root = root.parent
        raise DataError(
            f'{file} looks like data, but its name or its folder\'s begins with "_". To read it, '
            "rename it, or list its path too. To pass over all such names, give a glob that "
            f"holds {_NO_UNDERSCORE}, such as {quoted(root / f'{_NO_UNDERSCORE}*')}."
        )


def _is_hidden(name: str) -> bool:
    is_partition = name.startswith("_") and "=" in name
    return not is_partition and (name.startswith((".", "_", "~$")) or name.endswith(_CLUTTER))
