"""The files under _sparkdata/: a line of JSON with version and checksum, then the JSON body."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from sparkdata.codec import versioning
from sparkdata.errors import FormatError, NotFoundError, SparkDataError
from sparkdata.exports.log.folder import version_of
from sparkdata.messages import Message, Option
from sparkdata.storage.location import Location

T = TypeVar("T")

_FORMAT = 2


class DamagedError(FormatError):
    """Unlike a file of a newer format, such a one may be replaced."""


def encode_document(body: Any, **more: str) -> bytes:
    line = json.dumps(body, separators=(",", ":")).encode() + b"\n"
    header = {"format": _FORMAT, **versioning.stamp(), **more}
    return json.dumps(header | {"checksum": versioning.checksum(line)}).encode() + b"\n" + line


def read_document(location: Location, parse: Callable[[Any], T], digest: str | None = None) -> T:
    data = location.read()
    first, _, line = data.partition(b"\n")
    try:
        if digest and versioning.checksum(data) != digest:
            raise damaged_document(location, "it is not the one that was committed")
        header = json.loads(first)
        versioning.check_version(header["format"], _FORMAT, str(location))
        versioning.check_stamp(header, str(location))
        if header["checksum"] != versioning.checksum(line):
            raise damaged_document(location, "its checksum is wrong")
        return parse(json.loads(line))
    except SparkDataError:
        raise
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        raise damaged_document(location, f"it is malformed ({error!r:.100})") from None


def find_document(location: Location, parse: Callable[[Any], T]) -> T | None:
    try:
        return read_document(location, parse)
    except NotFoundError:
        return None


def damaged_document(location: Location, problem: str) -> DamagedError:
    """An overwrite mends any but a commit, which it needs in order to know what it replaces."""
    remedy = Message("export again with ", Option("mode", "overwrite"))
    if version_of(location.name) is not None:
        remedy = Message("delete the folder and export again")
    return DamagedError(f"{location} is damaged: {problem}. Restore the file, or ", remedy, ".")
