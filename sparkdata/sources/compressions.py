"""Compressed files, known by their first bytes."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

import pyarrow as pa

from sparkdata.errors import DataError, SparkDataError
from sparkdata.messages import printable

MAGIC_SIZE = 10


class Compression(NamedTuple):
    name: str
    magic: bytes  # a pattern
    open: Callable[..., Any]


class _Streams(io.RawIOBase):
    """bz2.open and lzma.open take damage at the start of a later stream for the file's end."""

    def __init__(self, decompressor: Callable[[], Any], file: IO[bytes]) -> None:
        self._new, self._stream = decompressor, decompressor()
        self._read = partial(file.read, 1 << 16)

    def readinto(self, buffer: Any) -> int:
        found = b""
        while not found:
            data = b""
            if self._stream.eof:
                data = self._stream.unused_data
                while not (data := data.lstrip(b"\0")):  # padding between streams
                    if not (data := self._read()):
                        return 0
                self._stream = self._new()
            elif self._stream.needs_input and not (data := self._read()):
                raise EOFError("it ends before its end mark")
            found = self._stream.decompress(data, len(buffer))
        buffer[: len(found)] = found
        return len(found)


_BZIP2, _XZ = partial(_Streams, bz2.BZ2Decompressor), partial(_Streams, lzma.LZMADecompressor)
_ZSTD = partial(pa.CompressedInputStream, compression="zstd")
_COMPRESSIONS = [
    Compression("gzip", rb"\x1f\x8b", gzip.open),
    Compression("bzip2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", _BZIP2),
    Compression("xz", rb"\xfd7zXZ\0", _XZ),
    # pzstd begins with a frame that is to be skipped.
    Compression("Zstandard", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _ZSTD),
]
SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zstd")


def compression_of(start: bytes) -> Compression | None:
    return next((each for each in _COMPRESSIONS if re.match(each.magic, start)), None)


def without_suffix(name: str) -> str:
    """In lower case, and as it would be called unpacked."""
    name = name.lower()
    return name.rpartition(".")[0] if name.endswith(SUFFIXES) else name


@contextmanager
def unpacked(file: IO[bytes], compression: Compression, name: str) -> Iterator[IO[bytes]]:
    """All its members or frames. Only gzip can seek."""
    try:
        with compression.open(file) as stream, io.BufferedReader(_DamageCatcher(stream)) as content:
            yield content
    except _Damaged as error:
        if "too much memory" in str(error):
            raise DataError(
                f"{name}: expected a Zstandard window of at most 128 MB, found a larger one. "
                "Unpack it with `zstd -d --long=31`, and compress it again without --long."
            ) from None
        raise DataError(
            f"{name} is a damaged or incomplete {compression.name} file "
            f"({printable(str(error).strip(' .'))}). Copy it again."
        ) from None


class _Damaged(Exception):
    """No OSError or ValueError, which the parser that reads might take for one bad record."""


class _DamageCatcher(io.RawIOBase):
    """The libraries report damage as OSError, so it is caught where nothing else can raise one."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return bool(self._stream.seekable())

    def readinto(self, buffer: Any) -> int:
        return self._call(self._stream.readinto, buffer)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._call(self._stream.seek, offset, whence)

    def tell(self) -> int:
        return int(self._stream.tell())

    def _call(self, method: Callable[..., int], *arguments: Any) -> int:
        try:
            return method(*arguments)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            if isinstance(error, SparkDataError) or getattr(error, "errno", None):
                raise
            raise _Damaged(error) from None
