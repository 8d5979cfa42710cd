"""Input in which each line is a record by itself, so that it may come as files or as an RDD."""

import copy
import itertools
import re
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkdata.sources.chunk import Chunk, Wanted, bad_text
from sparkdata.sources.column_names import positional_names
from sparkdata.sources.files import InputFile, Part
from sparkdata.sources.pieces import Cuts
from sparkdata.sources.table import (
    Facts,
    FileTable,
    NoRecordsError,
    Table,
    TableInfo,
    TaskMap,
    with_first_schema,
)
from sparkdata.sources.text.cuts import Scanner, cut_text
from sparkdata.sources.text.reading import TextBlock, read_blocks, skip_lines


class LinePiece(NamedTuple):
    blocks: Iterator[TextBlock]
    starts_file: bool


class LineTable(Table[LinePiece]):
    """Reads any lines of its source, such as a partition of an RDD."""


@dataclass(frozen=True)
class ParsedLines:
    """What became of some lines."""

    table: pa.Table
    lines: Any = None  # for each row, the index of its line; None: every line gave one row
    failures: Mapping[int, str] = field(default_factory=dict)  # index of a line -> the reason
    rejects_other_bytes: bool = False  # a line fails by itself if they stand in what is read

    def chunk(self, block: TextBlock, used: Collection[str]) -> Chunk:
        table, failures = self.table, dict(self.failures)
        lines = np.arange(len(table)) if self.lines is None else np.asarray(self.lines, np.int64)
        if undecodable := block.undecodable_lines():
            if self.rejects_other_bytes:
                undecodable = [index for index in undecodable if index in failures]
            elif all(kind == pa.string() for kind in table.schema.types):  # as it was written
                broken = block.broken_rows(table.select(list(used or table.column_names)), lines)
                undecodable = np.setdiff1d(undecodable, np.delete(lines, broken)).tolist()
            failures.update(dict.fromkeys(undecodable, block.why_undecodable))
            is_sound = ~np.isin(lines, undecodable)
            table, lines = table.filter(is_sound), lines[is_sound]
        garbled = set(undecodable)
        text = block.data.split(b"\n") if failures else []
        bad_rows = [
            bad_text(failures[index], block.place(index), text[index], None, index not in garbled)
            for index in sorted(failures)
        ]
        return Chunk(table, lambda row: block.place(int(lines[row])), bad_rows)


class LineParser(LineTable):
    info = TableInfo()
    skip_lines = 0  # in each file
    encoding: str | None = None
    cost_per_byte = 20.0

    @abstractmethod
    def parse(self, lines: pa.Array) -> ParsedLines: ...

    def asked_for(self, named: Collection[str]) -> Self:
        """The parser for a user who names these columns."""
        return self

    def with_schema(self, first_chunks: Iterable[Chunk]) -> Self:
        """A copy for one source, which may then be changed. Its reader keeps the original."""
        parser = copy.copy(self)
        parser.info = with_first_schema(self.info, first_chunks)
        return parser

    def fitted_to_lines(self, first: LinePiece) -> Self | None:
        """For an RDD, which has no files to look into. None if these lines hold no records."""
        blocks = self._blocks_of(first)
        if not (head := next(blocks, None)):
            return None
        try:
            parser = self.with_schema(map(self.chunk, itertools.chain([head], blocks)))
        except NoRecordsError:
            return None
        parser._fit(head)
        return parser

    def _fit(self, head: TextBlock) -> None:
        """Learns whatever else the first lines of an RDD show."""

    def blocks(self, part: Part, size: int = 1 << 18) -> Iterator[TextBlock]:
        return skip_lines(read_blocks(part, self.encoding, size), self.skip_lines)

    def chunk(self, block: TextBlock, used: Collection[str] = ()) -> Chunk:
        return self.parse(block.lines()).chunk(block, used)

    def for_use(self, chunk: Chunk, wanted: Wanted) -> Chunk:
        """With its values as the encoder needs them, which records need not be."""
        return chunk

    def records(self, block: TextBlock) -> Iterator[list[Any]]:
        return self.chunk(block).records()

    def read(self, piece: LinePiece, wanted: Wanted) -> Iterator[Chunk]:
        return (self.for_use(self.chunk(block, wanted), wanted) for block in self._blocks_of(piece))

    def _blocks_of(self, piece: LinePiece) -> Iterator[TextBlock]:
        return skip_lines(piece.blocks, self.skip_lines if piece.starts_file else 0)


class WholeLineParser(LineParser):
    """The column "line" has all lines. Asked for as "text", it has those that are not blank."""

    info = TableInfo(pa.schema([("line", pa.string())]))
    cost_per_byte = 1.0

    def __init__(self, skip_lines: int, encoding: str | None) -> None:
        self.skip_lines, self.encoding = skip_lines, encoding

    def asked_for(self, named: Collection[str]) -> Self:
        parser = copy.copy(self)
        if "text" in named:
            described = ["Plain text, a row for each line that is not blank"]
            parser.info = TableInfo(pa.schema([("text", pa.string())]), described)
        return parser

    def parse(self, lines: pa.Array) -> ParsedLines:
        table = pa.table([lines], schema=self.info.schema)
        if "line" in table.column_names:
            return ParsedLines(table)
        kept = pc.indices_nonzero(pc.binary_length(pc.utf8_trim_whitespace(lines)))
        return ParsedLines(table.take(kept), kept.to_numpy())


class RegexParser(LineParser):
    def __init__(self, pattern: re.Pattern[str], skip_lines: int, encoding: str | None) -> None:
        self._pattern, self.skip_lines, self.encoding = pattern, skip_lines, encoding
        names = positional_names(self._pattern.groups)
        for name, number in self._pattern.groupindex.items():
            names[number - 1] = name
        self.info = TableInfo(pa.schema((name, pa.string()) for name in names))

    def parse(self, lines: pa.Array) -> ParsedLines:
        # Not Arrow's RE2, which has no look-around and reads \d and \w otherwise than Python.
        texts = lines.to_pylist()
        matches = list(map(self._pattern.fullmatch, texts))
        kept, failures = None, {}
        if not all(matches):
            kept = [index for index, match in enumerate(matches) if match]
            failures = {
                index: f"expected a line that matches {self._pattern.pattern} from end to end, "
                f"found {text!r:.80}."
                for index, text in enumerate(texts)
                if not matches[index] and text.strip()
            }
        rows = pa.array(map(re.Match.groups, filter(None, matches)), pa.list_(pa.string()))
        cells, width = rows.flatten(), len(self.info.schema)
        columns = [cells[column::width] for column in range(width)]
        return ParsedLines(pa.table(columns, schema=self.info.schema), kept, failures)


class LineFileTable(FileTable):
    def __init__(self, files: Sequence[InputFile], parser: LineParser) -> None:
        blocks = (block for file in files for block in parser.blocks(Part(file)))
        self._parser = parser.with_schema(map(parser.chunk, blocks))
        self.files, self.info, self.cost_per_byte = files, self._parser.info, parser.cost_per_byte

    def adopt(self, stored: Facts) -> None:
        self._parser.adopt(stored)
        self.info = replace(self.info, facts=self._parser.info.facts)

    def cut(self, cuts: Cuts, run: TaskMap) -> list[list[Part]]:
        return cut_text(cuts, lambda file: Scanner(self._parser.encoding), run)

    def parse(self, piece: Sequence[Part], wanted: Wanted) -> Iterator[Chunk]:
        blocks = (block for part in piece for block in self._parser.blocks(part, 1 << 20))
        return self._parser.read(LinePiece(blocks, False), wanted)
