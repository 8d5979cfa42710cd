"""CSV files as a table. The first file names the columns; each has its own dialect."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from sparkdata.errors import DataError
from sparkdata.messages import Option, phrase, printable
from sparkdata.sources.chunk import Chunk, Wanted
from sparkdata.sources.column_names import find_columns, folded
from sparkdata.sources.csv.dialect import Dialect, detect_dialect
from sparkdata.sources.csv.header import usual_width
from sparkdata.sources.csv.options import CsvOptions
from sparkdata.sources.csv.parser import CsvParser
from sparkdata.sources.csv.records import (
    numbered_records,
    refuse_swallowed_rows,
    split_fields,
    standard_blocks,
)
from sparkdata.sources.csv.sample import after_sep_line, take_head, take_sample
from sparkdata.sources.files import InputFile, Part
from sparkdata.sources.pieces import Cuts
from sparkdata.sources.table import Facts, FileTable, TableInfo, TaskMap, no_records, spread_sample
from sparkdata.sources.text import reading
from sparkdata.sources.text.cuts import Scanner, cut_text
from sparkdata.sources.text.notation import Notation
from sparkdata.sources.text.other_formats import refuse_text_formats
from sparkdata.sources.text.reading import TextBlock, read_blocks, skip_lines, with_endings
from sparkdata.storage.concurrency import map_requests

_MAX_WITNESSES = 1000  # files that are searched for what settles values such as 1,234
_AS_JSON = phrase(
    "Read it with no CSV options or, to name its encoding, with {}.",
    Option("reader", ("json", {"encoding": "NAME"}), "reader=JacksonRecordReader(encoding=...)"),
)


class CsvTable(FileTable):
    def __init__(
        self, files: Sequence[InputFile], options: CsvOptions, named: Collection[str] = ()
    ) -> None:
        self.files, self._options = files, options
        for file in files:
            head, _ = _read_head(file, options)
            if head and not options.skip_lines and not options.delimiter:
                refuse_text_formats(head.data[: reading.SAMPLE_SIZE], str(file))
            if head and (dialect := detect_dialect(head, options, named)):
                break
        else:
            raise no_records(files)
        if file.extension in ("json", "jsonl", "ndjson") and head.data.lstrip()[:1] in b"[{":
            raise DataError(f"{file}: expected CSV, found JSON. ", _AS_JSON)
        _check_names(head, dialect, named)
        self._first_file, self._first, self._notation = file, dialect, dialect.notation

        seen = {file: dialect} | self._look_into(spread_sample(files))
        self._notation = Notation.agreed([each.notation for each in seen.values()])
        # Among commas, 1.234 is far too common to search for another reading.
        if self._notation.open_marks - ({"."} if dialect.syntax.delimiter == "," else set()):
            seen |= self._look_into(
                f for f in spread_sample(files, _MAX_WITNESSES) if f not in seen
            )
            self._notation = Notation.agreed([each.notation for each in seen.values()])
        self._shown = list({each.notation for each in seen.values()})
        found: dict[str, str] = {}
        for example, each in seen.items():
            line = each.following(self._notation).describe()
            found.setdefault(line, f"{line} (as in {printable(example.location.name)})")
        description = list(found if len(found) == 1 else found.values())
        self.info = TableInfo(dialect.schema, description, facts=self._notation.facts)

    def adopt(self, stored: Facts) -> None:
        self._notation = Notation.agreed([*self._shown, Notation.from_facts(stored)])

    def cut(self, cuts: Cuts, run: TaskMap) -> list[list[Part]]:
        return cut_text(cuts, self._scanner, run)

    def parse(self, piece: Sequence[Part], wanted: Wanted) -> Iterator[Chunk]:
        parser = CsvParser(self._options, wanted)
        for part in piece:
            head, is_all = _read_head(part.file, self._options)
            if not head or not (dialect := self._dialect(part.file, head)):
                continue
            _check_names(head, dialect, wanted)
            dialect = dialect.following(self._notation)
            blocks: Iterable[TextBlock] = [head]
            if not is_all or part != Part(part.file):
                blocks = read_blocks(part, self._options.encoding)
            # Where the first file has no header, columns go by position in all.
            is_named = self._first.header is not None or self._options.column_names
            names = dialect.names if is_named else self._first.names
            if len(names) != len(dialect.names):
                raise DataError(
                    f"{part.file}: expected {len(names)} columns, as in {self._first_file}, which "
                    f"has no header, found {len(dialect.names)}. Leave one of the files out."
                )
            is_comment = all((it.header or b"")[:2] == b"# " for it in (self._first, dialect))
            if is_comment and not set(map(folded, wanted)) <= set(map(folded, names)):
                raise DataError(
                    f"{part.file}: expected the names that a comment gives in {self._first_file}, "
                    "found others. If these comments are no headers, give the CSV reader ",
                    Option("header", False),
                    ".",
                )
            # A first column with no name is a row index, which is no default feature.
            self.check_columns(names[1:] if names[0] == "_c0" else names, part.file)
            positions = find_columns(wanted, names, str(part.file))
            blocks = skip_lines(blocks, dialect.first_line - 1)
            yield from parser.chunks(blocks, dialect, positions, ends_file=part.stop is None)

    def _dialect(self, file: InputFile, head: TextBlock | None = None) -> Dialect | None:
        """With the notation that the file shows by itself. None if it has no rows."""
        if not (head := head or _read_head(file, self._options)[0]):
            return None
        has_points = self._notation.decimal != "," and not self._notation.is_disputed
        if file == self._first_file or (has_points and _is_plain_and_like(head.data, self._first)):
            return replace(self._first, encoding=head.encoding)
        return detect_dialect(head, self._options, first=self._first)

    def _look_into(self, files: Iterable[InputFile]) -> dict[InputFile, Dialect]:
        others = [file for file in files if file != self._first_file]
        found = zip(others, map_requests(self._dialect, others), strict=True)
        return {file: dialect for file, dialect in found if dialect}

    def _scanner(self, file: InputFile) -> Scanner | None:
        if not (dialect := self._dialect(file)):
            return None
        return Scanner(dialect.encoding, dialect.syntax, dialect.first_line)


def read_fields(file: InputFile, options: CsvOptions) -> Iterator[list[str]]:
    """Each record as it stands, whatever its width. A header is left out only if it is stated."""
    head, _ = _read_head(file, options)
    rest = next(skip_lines([head] if head else [], options.skip_lines), None)
    if head is None or rest is None:
        return
    sample = take_sample(rest, options)
    syntax, above = sample.syntax, after_sep_line(rest)[1].line - 1
    if options.header and (dialect := detect_dialect(head, options)):
        above = dialect.first_line - 1
    blocks = skip_lines(read_blocks(Part(file), options.encoding), above)
    for block in standard_blocks(blocks, syntax):
        block.check_decoded()
        if not options.multiline:
            refuse_swallowed_rows(block, syntax, usual_width(sample.rows))
        for line, record in numbered_records(block, syntax):
            if block.endings and b"\n" in record:
                at = line - block.line
                record = with_endings(record, block.endings[at : at + record.count(b"\n")])
            yield split_fields(record.decode(), syntax)


def _check_names(head: TextBlock, dialect: Dialect, used: Iterable[str]) -> None:
    """Bytes that were replaced in the header spoil any name beyond ASCII."""
    if "\ufffd".encode() in (dialect.header or b"") and not all(map(str.isascii, used)):
        above = [line for line in head.undecodable if line < dialect.first_line]
        replace(head, undecodable=above[-1:]).check_decoded()


def _is_plain_and_like(data: bytes, first: Dialect) -> bool:
    """Whether bare numbers follow the first file's header. Detection is slow for small files."""
    top = b"" if first.header is None else first.header + b"\n"
    if first.first_line != 1 + bool(top) or first.width != len(first.names):
        return False
    if first.syntax.delimiter != "," or first.notation.decimal == "," or not data.startswith(top):
        return False
    rows = data[len(top) :]
    return (
        not rows.translate(None, b"0123456789.eE+-,\n")
        and rows.count(b",") == rows.count(b"\n") * (first.width - 1)
        and not re.search(rb"-(?<=\d-)", rows)  # a date
        and not rows.startswith(b",")  # pandas' header above numbered columns
    )


def _read_head(file: InputFile, options: CsvOptions) -> tuple[TextBlock | None, bool]:
    with closing(read_blocks(Part(file), options.encoding, reading.SAMPLE_SIZE)) as blocks:
        return take_head(blocks, options)
