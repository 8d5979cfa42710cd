"""The numbers and strings of Java's DataOutputStream."""

import struct
from typing import TypeAlias

from sparkdata.errors import FormatError

Buffer: TypeAlias = bytes | bytearray | memoryview


def pack_text(text: str) -> bytes:
    encoded = text.encode()
    return struct.pack(">H", len(encoded)) + encoded


class ByteCursor:
    """Reads through bytes without copying, so no length in a header can cause an allocation."""

    def __init__(self, data: Buffer, source: str, start: int = 0) -> None:
        """`start` is where the data lies in its file."""
        self._data = memoryview(data)
        self._source, self._start = source, start
        self.position = 0

    @property
    def remaining(self) -> int:
        return len(self._data) - self.position

    def error(self, problem: str) -> FormatError:
        return FormatError(f"{self._source}, byte {self._start + self.position}: {problem}")

    def peek(self, size: int) -> bytes:
        return bytes(self._data[self.position : self.position + size])

    def take(self, size: int, what: str) -> memoryview:
        if not 0 <= size <= self.remaining:
            raise self.error(
                f"expected {size:,} bytes of {what}, found {self.remaining:,}. "
                "The file is cut short or damaged."
            )
        self.position += size
        return self._data[self.position - size : self.position]

    def integer(self, width: int, what: str) -> int:
        return int.from_bytes(self.take(width, what), "big", signed=True)

    def double(self, what: str) -> float:
        return float(struct.unpack(">d", self.take(8, what))[0])

    def text(self, what: str) -> str:
        length = int.from_bytes(self.take(2, what), "big")
        return bytes(self.take(length, what)).decode(errors="replace")
