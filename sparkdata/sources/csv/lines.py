"""CSV that arrives as partitions of an RDD of lines, where files begin at unknown places."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import pyarrow.compute as pc

from sparkdata.errors import DataError
from sparkdata.sources.chunk import Chunk, Wanted
from sparkdata.sources.column_names import folded, positional_names
from sparkdata.sources.csv.dialect import Dialect, detect_dialect
from sparkdata.sources.csv.header import find_header, holds_most
from sparkdata.sources.csv.options import CsvOptions
from sparkdata.sources.csv.parser import CsvParser
from sparkdata.sources.csv.sample import Sample, take_head, take_sample
from sparkdata.sources.lines import LinePiece, LineTable
from sparkdata.sources.table import Facts, TableInfo
from sparkdata.sources.text.notation import Notation
from sparkdata.sources.text.reading import TextBlock, skip_lines

_HEAD_LINES = 8
_MAX_SUSPECTS = 100


class CsvLines(LineTable):
    """How some lines are written, and so how to read any others of the same source."""

    def __init__(self, options: CsvOptions, dialect: Dialect, head: TextBlock) -> None:
        self.options, self.dialect = options, dialect
        above = dialect.first_line - 1
        self.top = head.data.split(b"\n", above)[:above]  # the lines above a file's data, if seen
        self.info = TableInfo(dialect.schema, [dialect.describe()], facts=dialect.notation.facts)

    def adopt(self, stored: Facts) -> None:
        self.dialect = self.dialect.following(Notation.from_facts(stored))
        self.info = replace(self.info, facts=self.dialect.notation.facts)

    def read(self, piece: LinePiece, wanted: Wanted) -> Iterator[Chunk]:
        blocks = self._after_top(piece.blocks) if piece.starts_file and self.top else piece.blocks
        if self.top or _lines_above(self.options):
            blocks = self._without_tops(blocks)
        positions = {name: index for index, name in enumerate(self.dialect.names)}
        return CsvParser(self.options, wanted).chunks(
            blocks, replace(self.dialect, header=None), {name: positions[name] for name in wanted}
        )

    def _after_top(self, blocks: Iterator[TextBlock]) -> Iterator[TextBlock]:
        for block in blocks:
            has_top = block.line == 1 and block.data.startswith(b"\n".join([*self.top, b""]))
            yield from skip_lines([block], len(self.top)) if has_top else [block]

    def _without_tops(self, blocks: Iterator[TextBlock]) -> Iterator[TextBlock]:
        """Blanks the header of each further file and the titles above it, but no row of data."""
        titles = {line for line in self.top if line.strip() and self._is_title(line)}
        above = len(self.top) or _lines_above(self.options)
        for block in blocks:
            if (known := titles | self._headers(block)) and any(k in block.data for k in known):
                lines = block.data.split(b"\n")
                for index in [at for at, line in enumerate(lines) if line in known]:
                    lines[index] = b""
                    for before in range(max(0, index + 1 - above), index):
                        if lines[before] in self.top or self._is_title(lines[before]):
                            lines[before] = b""
                block = replace(block, data=b"\n".join(lines))
            yield block

    def _headers(self, block: TextBlock) -> set[bytes]:
        """The lines that hold the columns' names. Another order of them cannot be followed."""
        header = self.dialect.header
        cells = self._cells(header) if header else self.options.column_names or ()
        names = [folded(cell) for cell in cells if cell]
        found = {header} if header and self.dialect.width > 1 else set()
        telling = max(filter(str.isascii, names), key=len, default="")
        if len(names) < 2 or not telling or telling.encode() not in block.data.lower():
            return found
        suspects = block.lines()
        for name in filter(str.isascii, names):
            suspects = suspects.filter(pc.match_substring(suspects, name, ignore_case=True))
        for line in suspects.unique()[:_MAX_SUSPECTS].to_pylist():
            own = [folded(cell) for cell in self._cells(line.encode()) if cell]
            if own == names:
                found.add(line.encode())
            elif set(names) <= set(own):
                raise DataError(
                    f"Expected the header `{_shown(','.join(cells).encode())}` in every file, "
                    f"found `{_shown(line.encode())}`. Lines do not tell which file they are from: "
                    "give the files' paths to export(), which matches their columns by name."
                )
        return found

    def _is_title(self, line: bytes) -> bool:
        return len(self._cells(line)) != self.dialect.width

    def _cells(self, line: bytes) -> list[str]:
        block = TextBlock(line + b"\n", "", 1)
        return next(iter(Sample.split(block, self.dialect.syntax, 1).rows), [])


def open_csv_lines(
    options: CsvOptions, first: LinePiece, named: Collection[str], earlier: LineTable | None
) -> CsvLines | None:
    """From the first lines of all, which are judged as those of a file are.

    `earlier` is a stream's last batch. The next one may bring a header of its own, or none.
    """
    head, _ = take_head(first.blocks, options)
    if isinstance(earlier, CsvLines):
        named = earlier.dialect.names
        if not (head and earlier.dialect.header and _holds_names(head, options, named)):
            return earlier
        dialect = _detect(options, head, True, named)
        return CsvLines(options, dialect, head) if dialect else earlier
    if not head:
        return None
    named = options.column_names or named
    has_top = first.starts_file or _begins_with_top(head, options, named)
    dialect = _detect(options, head, has_top, named)
    return CsvLines(options, dialect, head) if dialect else None


def open_csv_partition(options: CsvOptions, piece: LinePiece) -> CsvLines | None:
    """From one partition alone, so columns go by position."""
    if not (head := take_head(piece.blocks, options)[0]):
        return None
    is_told = bool(_lines_above(options))
    has_top = is_told and (piece.starts_file or _begins_with_top(head, options, ()))
    dialect = _detect(options, head, has_top, ())
    if not dialect or not head.data.split(b"\n", dialect.first_line - 1)[-1].strip():
        return None
    if not options.column_names:
        dialect = replace(dialect, names=positional_names(dialect.width), margin=0)
    return CsvLines(options, dialect, head)


def _detect(
    options: CsvOptions, head: TextBlock, has_top: bool, named: Collection[str]
) -> Dialect | None:
    bare = replace(options, skip_lines=0, header=False)
    if (dialect := detect_dialect(head, options if has_top else bare, named)) is None:
        return None
    if dialect.header is None and not options.column_names:
        # Other lines may well fill a last column that is empty in these.
        dialect = replace(dialect, names=positional_names(dialect.width))
    return (dialect if has_top else replace(dialect, first_line=1)).following(Notation())


def _lines_above(options: CsvOptions) -> int:
    return options.skip_lines + bool(options.header)


def _holds_names(head: TextBlock, options: CsvOptions, names: Collection[str]) -> bool:
    """Whether a header stands near the top, with no row of data above it."""
    rows = (
        take_sample(head, options, names, _lines_above(options) + _HEAD_LINES).with_comment().rows
    )
    index, verdict = find_header(rows, options.nulls, names) if any(map(any, rows)) else (0, "data")
    return verdict == "header" and holds_most(rows[index], names)


def _begins_with_top(head: TextBlock, options: CsvOptions, named: Collection[str]) -> bool:
    """For lines that may begin at the top of a file, or anywhere in it."""
    if named and options.header is not False and _holds_names(head, options, named):
        return True
    above = _lines_above(options)
    rest = next(skip_lines([head], above - 1), None) if above else None
    rows = take_sample(rest, options).with_comment().rows if rest else []
    if not rest or not rows or not any(rows[0]):
        return False
    index, verdict = find_header(rows, options.nulls, ())
    if index == 0 and verdict == "unclear":
        raise DataError(
            f"A partition begins with `{_shown(rest.data.splitlines()[0])}`, and nothing tells "
            "whether that is a header or data. Filter the header lines out and pass "
            "CSVRecordReader(), or give the files' paths to export()."
        )
    return index == 0 and verdict == "header"


def _shown(line: bytes) -> str:
    return line[:80].decode(errors="ignore")
