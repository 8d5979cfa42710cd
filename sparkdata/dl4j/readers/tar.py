"""The reader of WebDataset's shards."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sparkdata.dl4j.readers.base import RecordReader
from sparkdata.sources.files import InputFile
from sparkdata.sources.table import FileTable
from sparkdata.sources.tar import TarTable

# What img2dataset, wids and the Hub leave beside shards.
_COMPANIONS = ("json", "parquet", "idx", "md", "txt")


class TarReader(RecordReader):
    """Tar files as a row for each key, with the column "__key__" and one for each extension.

    "txt" and "cls" are text, "json" has fields such as "json.caption", and others are bytes.
    A key that lacks a selected member is a bad row.
    """

    def _prepare(self, files: list[InputFile]) -> list[InputFile]:
        return [file for file in files if file.extension not in _COMPANIONS] or files

    def _table(self, files: Sequence[InputFile], named: Collection[str]) -> FileTable:
        return TarTable(files, named)

    def _records(self, files: Sequence[InputFile]) -> Iterator[list[Any]]:
        yield from self._table(files, ()).records()
