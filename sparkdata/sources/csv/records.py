"""From lines of CSV to comments and records, which may span lines, and on to their fields."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from sparkdata.errors import DataError
from sparkdata.messages import Message, Option
from sparkdata.sources.text import reading
from sparkdata.sources.text.quotes import (
    Offsets,
    Quotes,
    Syntax,
    is_plainly_quoted,
    is_standard,
    settle_backslash,
)
from sparkdata.sources.text.reading import TextBlock

IF_NO_QUOTES = Message(
    "the CSV reader ", Option("quote", ""), " if quotes are ordinary text in this file."
)
_REMEDY = Message("Fix the line, or give ", IF_NO_QUOTES)
_PLAINLY_MEANT = 8  # this many multi-line records, none holding rows, show that quotes are sound

# Data may begin with "#" too, as in #ff0000, #N/A or a column named #id.
_COMMENT = rb"#(?:[ \t#].*|[^\w\n]*)"
COMMENT = re.compile(_COMMENT)
_AT_TOP = re.compile(rb"(?:[ \t]*+(?:%b)?\n)*+" % _COMMENT)
# Above rows of numbers and their header, a comment needs no blank after its "#".
_ABOVE_NUMBERS = re.compile(
    rb"(?:[ \t]*+(?:#(?!N/A|\d).*)?\n)*+(?=(?:.*\n)?(?:[ \t]*+[-+.\d].*\n){2})"
)
_WITH_BLANK = re.compile(rb"\n#\s")


def standard_blocks(blocks: Iterable[TextBlock], syntax: Syntax) -> Iterator[TextBlock]:
    """Blocks that end between records, in standard CSV, with every line where it was.

    A stray quote is never just a bad row: it swallows the good rows that follow it.
    """
    held: TextBlock | None = None
    for block in blocks:
        if held:
            block = held.followed_by(block)
            held = None
        if is_standard(block.data, syntax):
            yield block
            continue
        syntax = settle_backslash(block.data, syntax)
        quotes = Quotes(block.data, syntax)
        _check_closings(block, quotes)
        data = quotes.standardized()
        if quotes.ends_inside:
            ends = quotes.outside("\n")
            held = block.after(int(ends[-1]) + 1 if len(ends) else 0)
            if len(held.data) > reading.MAX_RECORD_SIZE:
                raise _unclosed(held, f"within {reading.MAX_RECORD_SIZE >> 20} MB")
            lines = held.line - block.line
            data = data[: reading.line_ends(data)[lines - 1] + 1] if lines else b""
        if data:
            yield replace(block, data=data)
    if held:
        raise _unclosed(held, "before the end")


def numbered_records(block: TextBlock, syntax: Syntax) -> Iterator[tuple[int, bytes]]:
    """Of standard CSV: each record, without its line end, after the number of its first line."""
    line, start = block.line, 0
    for end in Quotes(block.data, syntax.standard).outside("\n").tolist():
        record = block.data[start:end]
        yield line, record
        line, start = line + record.count(b"\n") + 1, end + 1


def split_fields(record: str, syntax: Syntax) -> list[str]:
    """The record must be standard CSV."""
    quote = syntax.quote
    if not quote or quote not in record:
        return record.split(syntax.delimiter)
    found = _field(syntax.delimiter, quote).findall(record + syntax.delimiter)
    return [quoted.replace(quote * 2, quote) + rest for quoted, rest in found]


def top_comments(data: bytes) -> bytes:
    """The comments and blank lines at the start. Empty if the data has nothing else."""
    top = found[0] if (found := _ABOVE_NUMBERS.match(data) or _AT_TOP.match(data)) else b""
    return top if b"#" in top and len(top) < len(data) else b""


def is_comment(record: bytes, fits: bool, expects_no_text: bool) -> bool:
    """`fits`: it has the width of a row. `expects_no_text`: in the first field of a row."""
    if fits:
        return expects_no_text and record[:2] in (b"#", b"# ")
    if expects_no_text:
        return record.startswith(b"#") and not record.startswith(b"#N/A")
    return bool(COMMENT.fullmatch(record))


def may_hold_fitting_comments(data: bytes) -> bool:
    return b"#" in data and (data.startswith(b"#") or bool(_WITH_BLANK.search(data)))


def refuse_swallowed_rows(block: TextBlock, syntax: Syntax, width: int) -> None:
    """Two stray quotes make one record of lines that are each a whole row. Takes standard CSV."""
    if width < 2 or not syntax.quote or syntax.quote.encode() not in block.data:
        return
    data = block.data
    start = data[: data.rfind(b"\n", 0, reading.SAMPLE_SIZE) + 1]
    for text in filter(None, dict.fromkeys([start, data])):
        firsts, lasts, others = _records_of_rows(text, syntax, width)
        if others >= _PLAINLY_MEANT and not len(firsts):
            return
    if len(firsts) and len(firsts) >= others:
        raise DataError(
            f"{block.place(int(firsts[0]))}: a quote opens a field here that holds what look like "
            f"whole rows, down to line {block.line + lasts[0]}. ",
            _REMEDY,
            " If the field does hold them, give ",
            Option("multiline", True),
            ".",
        )


def quoted_fields(data: bytes, syntax: Syntax, only_misclosed: bool) -> tuple[Offsets, Offsets]:
    """For each quoted field of standard CSV: its record's first line, and its position there."""
    has_quotes = syntax.quote and syntax.quote.encode() in data
    if not has_quotes or (only_misclosed and is_plainly_quoted(data, syntax)):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    quotes = Quotes(data, syntax)
    openings = quotes.misclosed()[0] if only_misclosed else quotes.openings()
    ends = quotes.outside("\n")
    starts = np.append(0, ends + 1)[np.searchsorted(ends, openings)]
    before, until = np.searchsorted(quotes.outside(syntax.delimiter), [starts, openings])
    return np.searchsorted(reading.line_ends(data), starts), until - before


def _records_of_rows(data: bytes, syntax: Syntax, width: int) -> tuple[Offsets, Offsets, int]:
    """The first and last lines of records that hold whole rows, and how many others span lines."""
    if syntax.separator:  # which has stayed as it was inside quotes
        data = data.replace(syntax.separator.encode(), syntax.delimiter.encode())
    text, ends = np.frombuffer(data, np.uint8), reading.line_ends(data)
    quotes = Quotes(data, syntax.standard)
    record_ends, outside = quotes.outside("\n"), quotes.outside(syntax.delimiter)
    lasts = np.searchsorted(ends, record_ends)
    firsts = np.append(0, lasts + 1)[:-1]
    firsts, lasts = firsts[firsts < lasts], lasts[firsts < lasts]

    # A field that opens and closes on one line is rightly quoted, so its delimiters do not count.
    borders = np.union1d(outside, record_ends)
    long_fields = np.searchsorted(borders, np.setdiff1d(ends, record_ends))
    inside = np.setdiff1d(np.flatnonzero(text == ord(syntax.delimiter)), outside)
    inside = inside[np.isin(np.searchsorted(borders, inside), long_fields)]
    is_row = np.diff(np.searchsorted(np.union1d(outside, inside), ends), prepend=0) == width - 1
    following = set(np.unique(text[outside + 1]).tolist()) - {ord(syntax.quote)}
    if syntax.delimiter in ",;" and following != {ord(" ")}:  # Then only prose has a blank there.
        is_row[np.searchsorted(ends, inside[text[inside + 1] == ord(" ")])] = False

    votes = np.cumsum(np.where(is_row, 1, -1) * (np.diff(ends, prepend=-1) > 1))
    are_rows = is_row[firsts] & is_row[lasts] & (votes[lasts] >= votes[firsts])
    return firsts[are_rows], lasts[are_rows], int(np.count_nonzero(~are_rows))


@cache
def _field(delimiter: str, quote: str) -> re.Pattern[str]:
    d, q = re.escape(delimiter), re.escape(quote)
    return re.compile(f"(?:{q}((?:[^{q}]++|{q}{q})*+){q})?([^{d}]*+){d}")


def _check_closings(block: TextBlock, quotes: Quotes) -> None:
    openings, closings = quotes.misclosed()
    if not len(openings):
        return
    ends = reading.line_ends(block.data)
    first, last = np.searchsorted(ends, openings), np.searchsorted(ends, closings)
    if (first != last).any():
        index = np.argmax(first != last)
        raise DataError(
            f"{block.place(int(first[index]))}: a quote opens a field here, and the next one comes "
            f"in the middle of a field on line {block.line + last[index]}. ",
            _REMEDY,
        )


def _unclosed(block: TextBlock, when: str) -> DataError:
    return DataError(f"{block.place(0)}: a quote opens a field and is not closed {when}. ", _REMEDY)
