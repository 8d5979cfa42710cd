"""The reader of Delta tables."""

import os
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sparkdata.arguments import whole_number
from sparkdata.dl4j.readers.base import RecordReader
from sparkdata.errors import UsageError
from sparkdata.sources.columnar.delta import open_delta
from sparkdata.sources.columnar.delta_log import read_log
from sparkdata.sources.files import InputFile
from sparkdata.sources.inputs import Inputs
from sparkdata.sources.table import FileTable
from sparkdata.storage.location import Location, StorageOptions


class DeltaReader(RecordReader):
    """The rows of a Delta table at `version`, by default the newest. Its input is its folder.

    Tables that use deletion vectors or column mapping are refused. Needs the extra "delta".
    """

    def __init__(self, version: int | None = None) -> None:
        self._version = None if version is None else whole_number("version", version, 0)

    def _list(self, source: Inputs, storage_options: StorageOptions) -> list[InputFile]:
        if not isinstance(source, str | os.PathLike):
            raise UsageError(
                f"A DeltaReader takes the path of one table, not a {type(source).__name__}."
            )
        self._opened, files = read_log(Location.parse(source, storage_options), self._version)
        return files

    def _table(self, files: Sequence[InputFile], named: Collection[str]) -> FileTable:
        return open_delta(self._opened, files)

    def _records(self, files: Sequence[InputFile]) -> Iterator[list[Any]]:
        yield from self._table(files, ()).records()
