"""Any text file as blocks of whole lines, in UTF-8, with "\\n" for every kind of line end."""

import codecs
import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkdata.errors import DataError
from sparkdata.messages import Message, Option
from sparkdata.sources.files import InputFile, Part
from sparkdata.sources.text import charsets

BLOCK_SIZE = 4 << 20
SAMPLE_SIZE = 64 << 10
MAX_RECORD_SIZE = 64 << 20
_LOST = "Spark has replaced them: give export() the files' paths instead of their lines. "
_CRLF = b"\xff"  # one byte for "\r\n", which UTF-8 has no use for
_NO_LINE_ENDS = bytes(range(256)).translate(None, b"\r\n" + _CRLF)
_TO_NEWLINE = bytes.maketrans(b"\r" + _CRLF, b"\n\n")


@dataclass(frozen=True)
class TextBlock:
    """Not empty, and ends with a line end."""

    data: bytes
    name: str  # of its file; empty for lines that come from an RDD
    line: int  # the number of its first line
    encoding: str = "utf-8"  # of the file
    undecodable: Sequence[int] = ()  # the numbers of lines in which bytes had to be replaced
    endings: bytes = b""  # a byte for how each line was ended; none if all have "\n"

    def place(self, index: int) -> str:
        number = self.line + index
        return f"{self.name}, line {number}" if self.name else f"line {number} of its partition"

    def lines(self) -> pa.Array:
        """Without their line ends."""
        ends = line_ends(self.data)
        offsets = np.append(0, ends - np.arange(len(ends))).astype(np.int32)
        text = self.data.replace(b"\n", b"")
        return pa.StringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(text))

    def check_decoded(self) -> None:
        if indices := self.undecodable_lines():
            raise DataError(f"{self.place(indices[0])}: ", self.why_undecodable)

    @property
    def why_undecodable(self) -> str:
        found = f"expected {self.encoding.upper()} text, found other bytes. "
        return Message(found, "" if self.name else _LOST, charsets.NAME_IT)

    def broken_rows(self, table: pa.Table, lines: NDArray[np.intp]) -> list[int]:
        """The rows whose own text had bytes replaced. `lines`: where each row begins."""
        suspects = np.searchsorted(lines, self.undecodable_lines(), "right") - 1
        suspects = np.unique(suspects[suspects >= 0])
        is_broken = np.zeros(len(suspects), bool)
        for column in table.take(suspects).columns:
            if column.type == pa.string():
                is_broken |= np.array(pc.match_substring(column, "\ufffd").to_pylist(), bool)
        return list(suspects[is_broken].tolist())

    def undecodable_lines(self) -> list[int]:
        """Their indices in this block, which may have been shortened since they were found."""
        count = self.data.count(b"\n") if self.undecodable else 0
        return [n - self.line for n in self.undecodable if 0 <= n - self.line < count]

    def followed_by(self, other: "TextBlock") -> "TextBlock":
        undecodable, endings = [*self.undecodable, *other.undecodable], b""
        if self.endings or other.endings:
            endings = b"".join(it.endings or b"\n" * it.data.count(b"\n") for it in (self, other))
        return replace(self, data=self.data + other.data, undecodable=undecodable, endings=endings)

    def after(self, offset: int) -> "TextBlock":
        count = self.data.count(b"\n", 0, offset)
        data, endings = self.data[offset:], self.endings[count:]
        return replace(self, data=data, line=self.line + count, endings=endings)


def line_ends(data: bytes) -> NDArray[np.intp]:
    return np.flatnonzero(np.frombuffer(data, np.uint8) == 10)


def one_line_end(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def with_endings(data: bytes, endings: bytes) -> bytes:
    """Lines of a block as they were ended in the file. `endings` begin with that of the first."""
    text, ends = np.frombuffer(data, np.uint8).copy(), line_ends(data)
    text[ends] = np.frombuffer(endings, np.uint8, len(ends))
    return text.tobytes().replace(_CRLF, b"\r\n")


def read_blocks(
    part: Part, encoding: str | None = None, size: int | None = None
) -> Generator[TextBlock, None, None]:
    name, line = str(part.file), part.line
    with part.file.open() as file:
        head = file.read(4096)
        encoding, mark = charsets.encoding_at_start(head, encoding, name)
        start = max(part.start, mark)
        if start > len(head):  # never backwards, which a compressed file may not allow
            file.seek(start)
        reads = _reads(head[start:], file, start, part.stop, size or BLOCK_SIZE)
        codec = encoding
        if charsets.is_wide(encoding):
            reads, codec = _transcoded(reads, encoding, name), "utf-8"
        for data in _whole_lines(reads, name):
            data, undecodable = _as_utf8(data, line, codec)
            if not data.endswith((b"\n", b"\r")):
                data = data.removesuffix(b"\x1a")  # DOS's end-of-file mark
                if not data:
                    return
                data += b"\n"
            endings = b""
            if b"\r" in data:
                data = data.replace(b"\r\n", _CRLF)
                data, endings = data.translate(_TO_NEWLINE), data.translate(None, _NO_LINE_ENDS)
            yield TextBlock(data, name, line, encoding, undecodable, endings)
            line += data.count(b"\n")


def first_text(file: InputFile) -> bytes:
    """A sample of whole lines: the first that is not all blank. Empty if there is none."""
    with closing(read_blocks(Part(file), None, SAMPLE_SIZE)) as blocks:
        return next((block.data for block in blocks if block.data.strip()), b"")


def blocks_of_lines(lines: Iterable[str]) -> Iterator[TextBlock]:
    """The lines of an RDD's partition as blocks."""
    lines, line, count = iter(lines), 1, 256
    while batch := list(itertools.islice(lines, count)):
        try:
            text = "\n".join(batch)
        except TypeError:
            found = next(each for each in batch if not isinstance(each, str))
            raise DataError(f"Expected lines of text, found {found!r:.80}.") from None
        if text.endswith("\n") or "\r" in text:
            text = "\n".join(each.rstrip("\r\n") for each in batch)
        # U+FFFD is what Spark leaves of bytes that are not UTF-8.
        data = f"{text}\n".replace("\ufffd", "\ud800").encode(errors="surrogatepass")
        data, undecodable = _as_utf8(one_line_end(data), line, "utf-8")
        yield TextBlock(data, "", line, undecodable=undecodable)
        line += data.count(b"\n")
        count = max(1, min(count * 16, count * BLOCK_SIZE // len(data)))


def skip_lines(blocks: Iterable[TextBlock], count: int) -> Iterator[TextBlock]:
    """Leaves out the lines numbered 1 to count."""
    for block in blocks:
        if block.line <= count:
            ends = line_ends(block.data)
            block = block.after(int(ends[min(count - block.line, len(ends) - 1)]) + 1)
        if block.data:
            yield block


def _whole_lines(reads: Iterable[bytes], name: str) -> Iterator[bytes]:
    """The same bytes, cut only after line ends."""
    held: list[bytes | memoryview] = []
    for data in reads:
        # A last "\r" may be half of a "\r\n".
        end = (data.rfind(b"\n") + 1) or (data.rfind(b"\r", 0, -1) + 1)
        if end:
            yield b"".join([*held, memoryview(data)[:end]])
            held = []
        held.append(data[end:])
        if sum(map(len, held)) > MAX_RECORD_SIZE:
            raise DataError(
                f"{name}: expected lines of at most {MAX_RECORD_SIZE >> 20} MB, found a longer "
                "one. Check that the file holds one record a line."
            )
    if rest := b"".join(held):
        yield rest


def _reads(
    ahead: bytes, file: IO[bytes], start: int, stop: int | None, size: int
) -> Iterator[bytes]:
    """`ahead` holds the bytes from `start` on that have been read already."""
    left = (1 << 62 if stop is None else stop) - start
    while (count := min(size, left)) > 0:
        data, ahead = ahead[:count], ahead[count:]
        if not (data := data + file.read(count - len(data))):
            return
        yield data
        left -= len(data)


def _transcoded(reads: Iterable[bytes], encoding: str, name: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(reads, encoding):
            yield text.encode()
    except UnicodeError:
        raise DataError(
            f"{name} is not valid {encoding} throughout: it is damaged, or needs another ",
            Option("encoding"),
            ".",
        ) from None


def _as_utf8(data: bytes, line: int, encoding: str) -> tuple[bytes, list[int]]:
    """Also gives the numbers of the lines that did not decode. They matter only in used columns."""
    if data.isascii() and charsets.is_cuttable(encoding):
        return data, []
    undecodable = []
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text, escaped = (data.decode(encoding, how) for how in ("replace", "backslashreplace"))
        pairs = zip(text.encode().splitlines(), escaped.encode().splitlines(), strict=True)
        undecodable = [at for at, (one, other) in enumerate(pairs, line) if one != other]
    if encoding == "utf-8" and not undecodable and "\ufeff" not in text:
        return data, []
    # Files that were joined with cat keep their byte-order marks.
    text = text.replace("\n\ufeff", "\n").replace("\r\ufeff", "\r").removeprefix("\ufeff")
    return text.encode(), undecodable
