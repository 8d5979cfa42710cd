"""Plain text as a table whose one column is "text": a row for each line, or for each file."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import IO

from sparkdata.errors import DataError
from sparkdata.messages import Message, Option
from sparkdata.sources.files import InputFile
from sparkdata.sources.lines import LineFileTable, WholeLineParser
from sparkdata.sources.table import FileTable, spread_sample
from sparkdata.sources.text import charsets
from sparkdata.sources.text.reading import MAX_RECORD_SIZE, first_text
from sparkdata.storage.concurrency import map_requests

_BY_LINE = Option("reader", ("line", {}), "reader=LineRecordReader()")
_BY_FILE = Option("reader", ("file", {}), "reader=FileRecordReader()")
_DELIMITER = re.compile(r"[\t|]|[,;](?![ \d]|$)|(?<!\d)[,;](?=\d)")  # not as sentences have them
_TOP_LINES = 20


def open_prose(files: Sequence[InputFile], named: Collection[str]) -> FileTable | None:
    """By line, if the user asks for "text" and the files are no table. Otherwise None."""
    if "text" not in named:
        return None
    sampled = spread_sample([file for file in files if file.size])
    heads = list(map_requests(_first_lines, sampled))
    if _is_table(next(filter(None, heads), [])[:_TOP_LINES], named):
        return None
    for file, lines in zip(sampled, heads, strict=True):
        if _is_wrapped(lines):
            raise DataError(
                f"{file}: expected a document in each line, found sentences that go on in the "
                "next. For a document in each file, pass ",
                *(_BY_FILE, "; for one in each line, ", _BY_LINE, "."),
            )
    return LineFileTable(files, WholeLineParser(0, None).asked_for(named))


def whole_text(file: IO[bytes], uri: str, encoding: str | None) -> Iterator[list[str]]:
    """A file's one record, or none if it is blank."""
    data = file.read(MAX_RECORD_SIZE + 1)
    if len(data) > MAX_RECORD_SIZE:
        raise DataError(
            f"expected a document of at most {MAX_RECORD_SIZE >> 20} MB, found a longer one. "
            "Split the file."
        )
    encoding, mark = charsets.encoding_at_start(data[:4096], encoding, uri)
    try:
        text = data[mark:].decode(encoding)
    except UnicodeError:
        found = f"expected {encoding.upper()} text, found other bytes. "
        raise DataError(Message(found, charsets.NAME_IT)) from None
    if text.strip():
        yield [text]


def _first_lines(file: InputFile) -> list[str]:
    """Those that are not blank."""
    return list(filter(None, map(str.strip, first_text(file).decode().split("\n"))))


def _is_table(lines: Sequence[str], named: Collection[str]) -> bool:
    """Whether a header has "text", or all lines have the same number of fields."""
    rows = [[cell.strip("\"'# ").casefold() for cell in _DELIMITER.split(line)] for line in lines]
    if any("text" in row and (len(row) > 1 or not index) for index, row in enumerate(rows)):
        return True
    if lines and re.fullmatch(r'"?\w+"?([,; ] *"?\w+"?)+', lines[0]):  # a header with blanks
        names = set(re.findall(r"\w+", lines[0]))
        if "text" in names and (len(names & set(named)) > 1 or not re.search(r"\w \w", lines[0])):
            return True
    return len(rows) > 1 and len(rows[0]) > 1 and len(set(map(len, rows))) == 1


def _is_wrapped(lines: Sequence[str]) -> bool:
    """Whether many lines were broken in mid-sentence because the next word did not fit."""
    width = sorted(map(len, lines))[len(lines) * 9 // 10] if lines else 0
    broken = sum(
        len(line) + len(following.split()[0]) >= width - 4
        and (line[-1].isalpha() or line[-1] == ",")
        and following[0].islower()
        for line, following in itertools.pairwise(lines)
    )
    has_sentences = any(". " in line or line.endswith(".") for line in lines)
    return 50 <= width <= 120 and has_sentences and broken >= max(3, len(lines) / 3)
