"""What the user gave, a reader or none, as a table."""

import copy
import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from sparkdata.dl4j.readers.base import RecordReader, checked_reader
from sparkdata.dl4j.readers.lines import FileRecordReader, LineRecordReader
from sparkdata.errors import UsageError
from sparkdata.sources.csv.lines import open_csv_lines, open_csv_partition
from sparkdata.sources.csv.options import CsvOptions
from sparkdata.sources.inputs import Inputs
from sparkdata.sources.lines import LineParser, LinePiece, LineTable
from sparkdata.sources.opening import open_paths, without_documents
from sparkdata.sources.table import FileTable, Table
from sparkdata.sources.text.reading import blocks_of_lines
from sparkdata.storage.location import StorageOptions

T = TypeVar("T", bound=Table[Any])


def open_table(
    source: Inputs | RecordReader,
    reader: RecordReader | None = None,
    storage_options: StorageOptions = None,
    named: Collection[str] = (),
) -> FileTable:
    """Lists the files and looks into a few. An initialized reader may stand for its files.

    `named` holds the column names that the user gave: a row that holds them is a header.
    """
    if isinstance(source, RecordReader):
        table = copy.copy(source)._table(source._initialized_files(), named)
        return _described(table, source)
    if reader is None:
        return open_paths(source, storage_options, named)
    reader = copy.copy(checked_reader(reader))
    files = reader._list(source, storage_options)
    is_prose = isinstance(reader, LineRecordReader | FileRecordReader)
    reads_text = is_prose or reader._line_parser()
    files, notes = without_documents(files, is_prose) if reads_text else (files, [])
    return _described(reader._table(reader._prepare(files), named), reader, notes)


def open_rdd(
    reader: RecordReader,
    first_lines: Iterable[str],
    starts_file: bool,
    named: Collection[str] = (),
    earlier: LineTable | None = None,
) -> LineTable | None:
    """On the driver, so that all partitions agree. None if the lines hold no records."""
    parser, first = _parser_of(reader), LinePiece(blocks_of_lines(first_lines), starts_file)
    if isinstance(parser, CsvOptions):
        table: LineTable | None = open_csv_lines(parser, first, named, earlier)
    else:
        table = parser.asked_for(named).fitted_to_lines(first)
    return table and _described(table, reader)


def open_lines(
    reader: RecordReader, lines: Iterable[str], starts_file: bool
) -> tuple[LineTable, LinePiece] | None:
    """For a task that knows no other partition: a table, and the lines as its piece."""
    parser = _parser_of(reader)
    first, whole = (LinePiece(blocks_of_lines(it), starts_file) for it in itertools.tee(lines))
    if isinstance(parser, CsvOptions):
        table: LineTable | None = open_csv_partition(parser, first)
        # Whatever it finds above the data stands at the top of this very partition.
        whole = whole._replace(starts_file=True)
    else:
        table = parser.fitted_to_lines(first)
    return (table, whole) if table else None


def checked_line_reader(reader: Any) -> RecordReader:
    _parser_of(reader)
    return checked_reader(reader)


def _parser_of(reader: Any) -> LineParser | CsvOptions:
    if not (parser := copy.copy(checked_reader(reader))._line_parser()):
        raise UsageError(
            f"Lines of text need a reader of lines, such as CSVRecordReader(), but "
            f"{type(reader).__name__} reads whole files. Pass their paths to export() instead."
        )
    return parser


def _described(table: T, reader: RecordReader, notes: Sequence[str] = ()) -> T:
    lines = table.info.description or [f"Read by {type(reader).__name__}"]
    table.info = replace(table.info, description=[*lines, *notes])
    return table
