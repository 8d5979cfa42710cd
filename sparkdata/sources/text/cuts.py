"""Cutting large text files between records.

Nothing near an offset tells whether a line break there is quoted, or which line it ends. So the
text before each cut is scanned first, in parallel spans, each for both ways it might begin.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import IO

from sparkdata.sources.compressions import compression_of
from sparkdata.sources.files import InputFile, Part
from sparkdata.sources.pieces import Cuts
from sparkdata.sources.table import TaskMap
from sparkdata.sources.text import charsets, reading
from sparkdata.sources.text.quotes import Quotes, Syntax, is_plainly_quoted, may_escape
from sparkdata.storage.concurrency import map_requests

_SCAN_HERE = 256 << 20  # Local bytes that are scanned before a Spark job would have started.
_SCAN_BLOCK = 1 << 20


@dataclass(frozen=True)
class Scanner:
    encoding: str | None
    syntax: Syntax | None = None  # None: each line is a record
    first_line: int = 1  # of the records; the lines above it follow no rules


@dataclass(frozen=True)
class _ScannedSpan:
    stop: int  # the start of the next span's first line
    lines: int
    ends_inside: tuple[bool, bool]  # if it begins outside quotes, and if inside
    is_safe: bool


def cut_text(
    cuts: Cuts, scanner_of: Callable[[InputFile], Scanner | None], run: TaskMap
) -> list[list[Part]]:
    """A file that cannot be cut safely stays whole from that point on."""

    def spans_of(cut: tuple[InputFile, list[int]]) -> list[tuple[InputFile, Scanner, int, int]]:
        file, offsets = cut
        head = file.location.read(0, 4096)
        if compression_of(head) or (scanner := scanner_of(file)) is None:
            return []
        encoding, _ = charsets.encoding_at_start(head, scanner.encoding, str(file))
        if not charsets.is_cuttable(encoding):
            return []
        return [(file, scanner, *ends) for ends in itertools.pairwise([0, *offsets])]

    planned = map_requests(spans_of, cuts)
    work = [span for spans in planned for span in spans]
    is_small = sum(stop - start for _, _, start, stop in work) <= _SCAN_HERE
    is_here = is_small and all(file.location.is_local for file, *_ in work)
    scanned = iter(map(_scan, work) if is_here else run(_scan, work))
    return [
        _parts(file, spans[0][1], [next(scanned) for _ in spans]) if spans else [Part(file)]
        for (file, _), spans in zip(cuts, planned, strict=True)
    ]


def _parts(file: InputFile, scanner: Scanner, spans: list[_ScannedSpan]) -> list[Part]:
    starts: list[tuple[int, int, bool]] = []
    line, is_inside = 1, False
    for span in itertools.takewhile(lambda each: each.is_safe, spans):
        line, is_inside = line + span.lines, span.ends_inside[is_inside]
        starts.append((span.stop, line, is_inside))

    def rest_from(start: tuple[int, int, bool]) -> Part:
        offset, line, is_inside = start
        if is_inside and scanner.syntax:
            offset, line = _after_record(file, scanner.syntax, offset, line)
        return Part(file, offset, None, line)

    parts = [Part(file)]
    for rest in map_requests(rest_from, starts):
        if parts[-1].start < rest.start < file.size:
            parts[-1] = replace(parts[-1], stop=rest.start)
            parts.append(rest)
    return parts


def _scan(work: tuple[InputFile, Scanner, int, int]) -> _ScannedSpan:
    """Covers the lines that begin from the first offset up to the second."""
    file, scanner, start, stop = work
    lines, inside, is_safe = 0, (False, start > 0), True
    with file.location.open() as opened:
        if start:
            opened.seek(start - 1)
            is_safe = opened.readline(reading.MAX_RECORD_SIZE).endswith(b"\n")
        for data in _lines_before(opened, stop):
            if not data.endswith(b"\n"):
                return _ScannedSpan(file.size, 0, inside, False)
            data = reading.one_line_end(data)
            block = reading.TextBlock(data, "", lines + 1)
            lines += data.count(b"\n")
            if start == 0:
                rest = next(reading.skip_lines([block], scanner.first_line - 1), None)
                data = rest.data.removeprefix(b"\xef\xbb\xbf") if rest else b""
            syntax = scanner.syntax
            if syntax and syntax.quote and syntax.quote.encode() in data:
                data = data.replace(b"\n\xef\xbb\xbf", b"\n")
                is_safe = is_safe and not may_escape(data, syntax)
                ends = {each: _ends_inside(data, syntax, each) for each in set(inside)}
                inside = (ends[inside[0]], ends[inside[1]])
        is_past_header = start > 0 or lines >= scanner.first_line
        return _ScannedSpan(opened.tell(), lines, inside, is_safe and is_past_header)


def _ends_inside(data: bytes, syntax: Syntax, begins_inside: bool) -> bool:
    is_plain = not begins_inside and is_plainly_quoted(data, syntax)
    return not is_plain and Quotes(data, syntax, begins_inside).ends_inside


def _lines_before(opened: IO[bytes], stop: int) -> Iterator[bytes]:
    while (left := stop - opened.tell()) > 0 and (data := opened.read(min(left, _SCAN_BLOCK))):
        yield data if data.endswith(b"\n") else data + opened.readline(reading.MAX_RECORD_SIZE)


def _after_record(file: InputFile, syntax: Syntax, offset: int, line: int) -> tuple[int, int]:
    """From a line inside quotes to the next record; the end of the file if that is in doubt."""
    with file.location.open() as opened:
        opened.seek(offset)
        limit = offset + reading.MAX_RECORD_SIZE
        while opened.tell() < limit and (data := opened.readline(reading.MAX_RECORD_SIZE)):
            data = reading.one_line_end(data)
            if not data.endswith(b"\n") or may_escape(data, syntax):
                break
            line += data.count(b"\n")
            if syntax.quote.encode() in data and not Quotes(data, syntax, True).ends_inside:
                return opened.tell(), line
    return file.size, line
