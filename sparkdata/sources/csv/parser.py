"""Blocks of CSV to Arrow."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from sparkdata.messages import Message, phrase
from sparkdata.model.notices import Notice
from sparkdata.sources.chunk import NUMBERS, Advise, Chunk, Use, Wanted, bad_text, column_for
from sparkdata.sources.csv.dialect import Dialect
from sparkdata.sources.csv.options import CsvOptions, advice_on
from sparkdata.sources.csv.records import (
    IF_NO_QUOTES,
    quoted_fields,
    refuse_swallowed_rows,
    standard_blocks,
)
from sparkdata.sources.csv.rows import RowText, needs_sorting, sorted_rows, unsorted_rows
from sparkdata.sources.text.cells import has_any_byte, without_padding, without_values
from sparkdata.sources.text.notation import Doubt
from sparkdata.sources.text.numbers import (
    are_numbers,
    large_whole_number_columns,
    with_decimal_point,
)
from sparkdata.sources.text.quotes import Flags
from sparkdata.sources.text.reading import TextBlock, with_endings

_TYPES = {"number": pa.float64(), "integer": pa.int64()}
_COMMENTS = 'a line that begins with "#" was left out as a comment.'
_THREE_DIGITS = re.compile(rb"\.\d{3}(?!\d)")
_MISQUOTED = Message("text follows the quote that closes the field. Fix it, or give ", IF_NO_QUOTES)
GAPS = (
    "a row with nothing but empty fields, between other rows, was left out. To keep it as a row "
    "of nulls, write NA in one of its fields."
)


class CsvParser:
    """Lets Arrow parse numbers for as long as that works; other columns are handed on as text."""

    def __init__(self, options: CsvOptions, wanted: Wanted) -> None:
        self._options = options
        self._uses = {name: (it,) if isinstance(it, str) else it for name, it in wanted.items()}
        self._types = {name: _TYPES[use] for name, use in wanted.items() if use in NUMBERS}

    def chunks(
        self,
        blocks: Iterable[TextBlock],
        dialect: Dialect,
        positions: Mapping[str, int],
        ends_file: bool = True,
    ) -> Iterator[Chunk]:
        positions = {name: dialect.margin + index for name, index in positions.items()}
        # The columns that outer delimiters leave are read, to see that they stay empty.
        outer = [*range(dialect.margin), *range(dialect.margin + len(dialect.names), dialect.width)]
        spare = {f"\0{index}": index for index in outer}
        waiting: list[Notice] = []  # of empty rows, told only if a row follows: sheets end in them
        for block in standard_blocks(blocks, dialect.syntax):
            rows, table = self._parse(block, dialect, {**positions, **spare} or {"\0": 0})
            is_followed = len(table) or not ends_file  # by a row, here or in the next part
            between = len(rows.gaps)
            if rows.gaps and ends_file:
                between = bisect_left(rows.gaps, rows.lines()[-1]) if len(table) else 0
            due, waiting = (waiting, []) if is_followed else ([], waiting)
            due += _notices(GAPS, block, rows.gaps[:between])
            due += _notices(_COMMENTS, block, rows.comments)
            waiting += _notices(GAPS, block, rows.gaps[between:])
            if not self._options.multiline and _may_span_lines(block, dialect, len(table)):
                refuse_swallowed_rows(block, dialect.syntax, dialect.width)
            chunk = self._chunk(block, dialect, rows, table, positions, spare)
            yield replace(chunk, notices=due, advise=self._adviser(rows.data, dialect, positions))

    def _chunk(
        self,
        block: TextBlock,
        dialect: Dialect,
        rows: RowText,
        table: pa.Table,
        positions: Mapping[str, int],
        spare: Iterable[str],
    ) -> Chunk:
        failures: dict[int, tuple[str, str | None]] = {}
        if block.undecodable:
            broken = block.broken_rows(table, rows.lines())
            failures = dict.fromkeys(broken, (block.why_undecodable, None))
        fields = cache(partial(quoted_fields, block.data, dialect.syntax.standard))

        def are_quoted(name: str, only_misclosed: bool = False) -> Flags:
            lines, places = fields(only_misclosed)
            lines = lines[places == positions[name]]
            return np.isin(rows.lines(), lines) if len(lines) else np.zeros(len(table), bool)

        columns = dict(zip(table.column_names, table.columns, strict=True))
        for name in (name for name in positions if columns[name].type == pa.string()):
            for row in np.flatnonzero(are_quoted(name, only_misclosed=True)).tolist():
                failures[row] = _MISQUOTED, name
            written, uses = columns[name].combine_chunks(), self._uses[name]
            for use in uses:
                cells, doubts = _cells_for(
                    use, written, partial(are_quoted, name), self._options, dialect
                )
                columns[name if use == uses[0] else column_for(name, use)] = cells
                for row, reason, remedy in doubts:
                    reason = phrase("{} Give the CSV reader {}.", reason, remedy)
                    failures.setdefault(row, (reason, name))
        for name in spare:
            cells = without_padding(columns.pop(name).combine_chunks())
            is_filled = without_values(cells, self._options.nulls).is_valid()
            for row in pc.indices_nonzero(is_filled).to_pylist():
                failures[row] = f"expected {len(dialect.names)} fields, found more.", None
        text, failed = block.data.split(b"\n") if failures else [], {}
        for row, (reason, column_name) in failures.items():
            line = int(rows.lines()[row])
            needs_option = isinstance(reason, Message)
            failed[row] = bad_text(
                reason, block.place(line), text[line], column_name, not needs_option
            )
        bad_rows = [rows.bad_rows[line] for line in sorted(rows.bad_rows)]
        chunk = Chunk(table, lambda row: block.place(int(rows.lines()[row])), bad_rows)
        return chunk.with_table(
            pa.Table.from_pydict(columns) if positions else table.select([]), failed
        )

    def _adviser(self, data: bytes, dialect: Dialect, positions: Mapping[str, int]) -> Advise:
        @cache
        def null_words(name: str) -> list[str]:
            texts = self._read(data, dialect, {name: positions[name]}, {})[name].unique()
            found = texts.filter(pc.is_in(texts, pa.array(self._options.nulls)))
            return list(found.to_pylist())

        def advise(name: str, value: Any) -> str:
            if name not in positions:
                return ""
            return advice_on(value, self._uses[name][0] in NUMBERS, lambda: null_words(name))

        return advise

    def _parse(
        self, block: TextBlock, dialect: Dialect, positions: Mapping[str, int]
    ) -> tuple[RowText, pa.Table]:
        rows, table = unsorted_rows(block, dialect), None
        if dialect.notation.doubts_points and _THREE_DIGITS.search(block.data):
            self._types = {}  # Only its text shows whether a number reads two ways.
        if not needs_sorting(block.data, dialect):
            with suppress(pa.ArrowInvalid):
                table = self._read(rows.data, dialect, positions, self._types)
        if table is None or _may_hold_filler(table):
            rows = sorted_rows(block, dialect)
            if table is None or len(table) != len(rows.lines()):
                table = self._read_sorted(rows.data, dialect, positions)

        # How a large number was written tells an id from a measurement, so it stays text.
        if large := large_whole_number_columns(table):
            for name in large:
                del self._types[name]
            table = self._read_sorted(rows.data, dialect, positions)
        if rows.endings and any(map(_has_line_breaks, table.columns)):
            table = self._read_sorted(with_endings(rows.data, rows.endings), dialect, positions)
        return rows, table

    def _read_sorted(self, data: bytes, dialect: Dialect, positions: Mapping[str, int]) -> pa.Table:
        with suppress(pa.ArrowInvalid):
            return self._read(data, dialect, positions, self._types)
        table = self._read(data, dialect, positions, {})
        for name, number_type in list(self._types.items()):
            column = pc.ascii_trim_whitespace(table[name])
            if dialect.notation.decimal == ",":
                column = pc.replace_substring(pc.replace_substring(column, ".", "!"), ",", ".")
            try:
                column.cast(number_type)
            except pa.ArrowInvalid:
                del self._types[name]
        return table

    def _read(
        self,
        data: bytes,
        dialect: Dialect,
        positions: Mapping[str, int],
        types: Mapping[str, pa.DataType],
    ) -> pa.Table:
        column_types = {str(at): types.get(name, pa.string()) for name, at in positions.items()}
        quote = dialect.syntax.quote
        table = csv.read_csv(
            pa.BufferReader(data or b"\n"),
            csv.ReadOptions(
                use_threads=False,
                block_size=len(data) + 2,  # Arrow fails on a record that is longer.
                column_names=list(map(str, range(dialect.width))),
            ),
            csv.ParseOptions(
                delimiter=dialect.syntax.delimiter,
                quote_char=quote or False,
                newlines_in_values=bool(quote) and quote.encode() in data,
            ),
            csv.ConvertOptions(
                check_utf8=False,  # Blocks are UTF-8 already.
                column_types=column_types,
                include_columns=list(column_types),
                null_values=self._options.nulls,
                decimal_point=dialect.notation.decimal or ".",
            ),
        )
        return table.rename_columns(list(positions))


def _cells_for(
    use: Use,
    written: pa.Array,
    are_quoted: Callable[[], Flags],
    options: CsvOptions,
    dialect: Dialect,
) -> tuple[pa.Array, list[Doubt]]:
    """What the cells of a column stand for, which depends on what it is used as."""
    has_usual_nulls = options.null_values is None
    if use in NUMBERS:
        return dialect.notation.read(written, options.nulls, has_usual_nulls)
    if use in ("text", "json"):
        return without_values(written, options.null_values or ()), []
    cells = without_padding(written) if options.trim else written
    if use != "value" and not cells.equals(written):
        cells = pc.if_else(are_quoted(), written, cells)
    cells = without_values(cells, [""] if use == "name" and has_usual_nulls else options.nulls)
    if use != "name" and dialect.notation.decimal == "," and has_any_byte(cells, b","):
        # Where commas are known to be decimal, a label of such numbers must be seen as numbers.
        is_known = dialect.syntax.delimiter == ";" or options.decimal
        if use == "value" or (is_known and are_numbers(cells)):
            cells = with_decimal_point(cells)
    return cells, []


def _may_span_lines(block: TextBlock, dialect: Dialect, rows: int) -> bool:
    return dialect.syntax.quote.encode() in block.data and rows < block.data.count(b"\n")


def _has_line_breaks(column: pa.ChunkedArray) -> bool:
    return column.type == pa.string() and any(has_any_byte(part, b"\n") for part in column.chunks)


def _may_hold_filler(table: pa.Table) -> bool:
    """Whether some row is blank in every column that was read."""
    is_blank = None
    for column in sorted(table.columns, key=lambda each: each.type == pa.string()):
        if column.type == pa.string():
            is_filled = pc.binary_length(column).cast(pa.bool_())  # a scalar would import pandas
            here = pc.or_(pc.ascii_is_space(column), pc.invert(is_filled))
        elif column.null_count:
            here = column.is_null()
        else:
            return False
        is_blank = here if is_blank is None else pc.and_(is_blank, here)
        if not pc.any(is_blank).as_py():
            return False
    return True


def _notices(kind: str, block: TextBlock, lines: list[int]) -> list[Notice]:
    return [Notice(kind, "line", block.place(lines[0]), len(lines))] if lines else []
