"""What a kind of file system must do. Location adds retries and turns errors into ours."""

import errno
import posixpath
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NamedTuple, TypeAlias

from sparkdata.storage.retries import looks_transient

Parts: TypeAlias = Sequence[bytes | bytearray | memoryview]
# Where a range of a file begins, and the flat byte buffers that it fills one after another.
Scattered: TypeAlias = tuple[int, Sequence[memoryview]]

_TEMPORARY = re.compile(r"\..+\.[0-9a-f]{8}\.tmp")


class Info(NamedTuple):
    name: str  # relative to the folder that was listed
    is_folder: bool
    size: int = 0
    modified: float = 0.0


class Store(ABC):
    """Shared between threads. Raises what Python's own file calls would.

    Writes are staged and then renamed; a store whose uploads are atomic says so instead.
    """

    uploads_are_atomic = False

    @abstractmethod
    def read(self, path: str, start: int, stop: int | None) -> bytes: ...

    @abstractmethod
    def stat(self, path: str) -> Info: ...

    @abstractmethod
    def children(self, path: str, prefix: str, after: str) -> list[Info]:
        """May include names without the prefix, and those up to `after`."""

    @abstractmethod
    def upload(self, path: str, parts: Parts, exclusive: bool) -> None:
        """Makes missing folders. `exclusive` marks the uploads that create() makes."""

    @abstractmethod
    def delete(self, path: str) -> None: ...

    def rename(self, source: str, target: str, exclusive: bool) -> None:
        """Makes missing folders. If `exclusive`, a taken target is a FileExistsError.

        A store whose uploads are not atomic needs a real one: only it is asked to be exclusive.
        For the others a copy will do, since only small shards are moved.
        """
        self.upload(target, [self.read(source, 0, None)], exclusive)
        self.delete(source)

    def flush(self, path: str) -> None:  # noqa: B027 (most stores have by the time they answer)
        """Makes a file or a folder's listing survive a power cut."""

    def is_transient(self, error: Exception) -> bool:
        return looks_transient(error)

    def read_into(self, path: str, buffer: memoryview, start: int) -> int:
        data = self.read(path, start, start + len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def read_scattered(self, path: str, ranges: Sequence[Scattered]) -> int:
        total = 0
        for start, buffers in ranges:
            if len(buffers) == 1:
                total += self.read_into(path, buffers[0], start)
            else:
                total += scatter(self.read(path, start, start + sum(map(len, buffers))), buffers)
        return total

    def descendants(self, path: str) -> list[Info]:
        """The files at any depth."""
        files = []
        for child in self.children(path, "", ""):
            if not child.is_folder:
                files.append(child)
                continue
            with suppress(FileNotFoundError):
                below = self.descendants(posixpath.join(path, child.name))
                files += [file._replace(name=f"{child.name}/{file.name}") for file in below]
        return files

    def write(self, path: str, parts: Parts, staging: str) -> None:
        if self.uploads_are_atomic:
            self.upload(path, parts, exclusive=False)
            return
        with self._temporary(path, staging) as temporary:
            self.upload(temporary, parts, exclusive=False)
            self.rename(temporary, path, exclusive=False)

    def create(self, path: str, data: bytes, staging: str) -> None:
        if self.uploads_are_atomic:
            self.upload(path, [data], exclusive=True)
            self._check_kept(path, len(data))
            return
        with self._temporary(path, staging) as temporary:
            self.upload(temporary, [data], exclusive=True)
            self._check_kept(temporary, len(data))
            self.rename(temporary, path, exclusive=True)

    def race_hazard(self, path: str, staging: str) -> str | None:
        """Some look-alikes of object stores ignore the condition, and only asking reveals it."""
        if self.uploads_are_atomic:
            with suppress(FileExistsError):
                self.upload(path, [self.read(path, 0, None)], exclusive=True)
                return "ignores conditional writes"
        return None

    def _check_kept(self, path: str, size: int) -> None:
        """Removes an incomplete file: as a commit, it would block the log for good."""
        if (kept := self.stat(path).size) != size:
            self.delete(path)
            raise OSError(errno.EIO, f"the store accepted {size:,} bytes, but kept {kept:,}")

    @contextmanager
    def _temporary(self, path: str, staging: str) -> Iterator[str]:
        name = f".{posixpath.basename(path)[:100]}.{secrets.token_hex(4)}.tmp"
        temporary = posixpath.join(staging, name)
        try:
            yield temporary
        except BaseException as error:
            self._unfinished.add(temporary)
            # A client may take a while to notice a lost connection, so that waits for the retry.
            if not (isinstance(error, Exception) and self.is_transient(error)):
                self._remove_unfinished()
            raise
        self._remove_unfinished()

    @cached_property
    def _unfinished(self) -> set[str]:
        return set()

    def _remove_unfinished(self) -> None:
        for path in list(self._unfinished):
            try:
                self.delete(path)
            except Exception as error:  # the write's own outcome says more
                if self.is_transient(error):
                    return
            self._unfinished.discard(path)


def scatter(data: bytes | bytearray | memoryview, buffers: Sequence[memoryview]) -> int:
    """Copies into one buffer after another, as far as the data goes. Returns the count."""
    view, count = memoryview(data), 0
    for buffer in buffers:
        piece = view[count : count + buffer.nbytes]
        buffer[: piece.nbytes] = piece
        count += piece.nbytes
    return count


def is_temporary(name: str) -> bool:
    return bool(_TEMPORARY.fullmatch(name))
