"""The one shape that all input takes: what it holds, and the chunks of each piece of it."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar

import pyarrow as pa

from sparkdata.errors import DataError
from sparkdata.model.notices import Notice
from sparkdata.sources.chunk import Chunk, Wanted
from sparkdata.sources.column_names import refuse_further_columns
from sparkdata.sources.files import InputFile, Part
from sparkdata.sources.pieces import Cuts, gathered, plan_pieces

P = TypeVar("P")

# A map that may be distributed: the function and the items are picklable, the results in order.
TaskMap: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

# What a source had to settle in order to read, such as a decimal mark, as a little JSON. It is
# stored with the export. A key names its format first, and keeps its meaning for good.
Facts: TypeAlias = Mapping[str, Any]

_SMALL_FILE = 256 << 10


@dataclass(frozen=True)
class TableInfo:
    schema: pa.Schema = None  # None only in a parser that has yet to see a record
    description: Sequence[str] = ()
    default_label: str | None = None
    classes: list[Any] | None = None  # of the default label
    notices: Sequence[Notice] = ()  # from opening it; those from reading come with the chunks
    facts: Facts = field(default_factory=dict)
    local_times: Sequence[str] = ()  # columns that Spark writes and reads in its session's zone


class Table(ABC, Generic[P]):
    """Made on the driver from a look at the input, then pickled to the tasks. A piece is a P."""

    info: TableInfo

    def adopt(self, stored: Facts) -> None:
        """For like= and appends, before any row is read: reads on as that export's source did.

        Any fact may be absent, and the user's own options come first. Updates `info`.
        """
        return  # most formats leave nothing open

    @abstractmethod
    def read(self, piece: P, wanted: Wanted) -> Iterator[Chunk]:
        """Chunks in source order, which hold at least the wanted columns."""


class FileTable(Table[Sequence[Part]]):
    """A piece is one task's share: part of a large file, or many small files."""

    files: Sequence[InputFile]
    cost_per_byte = 1.0  # beside parsing CSV; decides how many tasks are worthwhile
    takes_all_columns = False

    def __getstate__(self) -> dict[str, Any]:
        # Tasks are told their own files; a list of all of them would travel with every task.
        return {key: value for key, value in vars(self).items() if key != "files"}

    def take_all_columns(self) -> None:
        """Says that the features are not named, so that a column of later files must be refused."""
        self.takes_all_columns = True

    def check_columns(self, found: Iterable[str], place: object) -> None:
        """For the names that a parser meets in a file, or in a line."""
        if self.takes_all_columns:
            refuse_further_columns(found, self.info.schema.names, str(place))

    def infer_types(self, is_typed: Callable[[str], bool]) -> None:
        """For columns of folder names that a stored encoding knows as numbers: "01" is 1 there."""
        return

    def pieces(self, parallelism: int, run: TaskMap = map) -> Sequence[Sequence[Part]]:
        """In source order. May scan large text files, so keep the result for a second pass."""
        return plan_pieces(self.files, self.cost_per_byte, parallelism, partial(self.cut, run=run))

    def cut(self, cuts: Cuts, run: TaskMap) -> list[list[Part]]:
        """For each file, its parts between these offsets, or near them. By default it is one."""
        return [[Part(file)] for file, _ in cuts]

    @abstractmethod
    def parse(self, piece: Sequence[Part], wanted: Wanted) -> Iterator[Chunk]:
        """What each type of file defines: as `read`, with chunks that may be very small."""

    def read(self, piece: Sequence[Part], wanted: Wanted) -> Iterator[Chunk]:
        # A chunk keeps its text for `locate`, so only the chunks of small files are gathered.
        for is_small, parts in itertools.groupby(piece, lambda part: part.file.size < _SMALL_FILE):
            chunks = self.parse(list(parts), wanted)
            yield from gathered(chunks) if is_small else chunks

    def first_chunk(self, wanted: Wanted) -> Chunk | None:
        return next(self.parse([Part(self.files[0])], wanted), None)

    def records(self) -> Iterator[list[Any]]:
        """Every row, as a list of its values."""
        names = self.info.schema.names
        for chunk in self.parse(list(map(Part, self.files)), dict.fromkeys(names, "value")):
            yield from replace(chunk, table=chunk.table.select(names)).records()


def spread_sample(files: Sequence[InputFile], count: int = 16) -> list[InputFile]:
    """The first file, the last, and some between."""
    steps = min(count, len(files))
    return [files[step * (len(files) - 1) // max(steps - 1, 1)] for step in range(steps)]


class NoRecordsError(DataError):
    """The input is empty, so nothing can be said about its columns."""


def no_records(files: Sequence[InputFile] = ()) -> NoRecordsError:
    if len(files) == 1:
        return NoRecordsError(f"{files[0]} is empty: it has no rows.")
    return NoRecordsError("The input has no rows: its files are empty.")


def with_first_schema(info: TableInfo, chunks: Iterable[Chunk]) -> TableInfo:
    """Where a parser does not state its columns, its first records do."""
    if info.schema is not None:
        return info
    first_bad = None
    for chunk in chunks:
        if len(chunk.table):
            fields = (
                each.with_type(pa.string()) if pa.types.is_null(each.type) else each
                for each in chunk.table.schema
            )
            return replace(info, schema=pa.schema(fields))
        first_bad = first_bad or next(iter(chunk.bad_rows), None)
    if first_bad:
        raise DataError(f"{first_bad} No record of the input could be read.")
    raise no_records()
