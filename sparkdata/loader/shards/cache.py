"""A bounded copy of shards on the local disk, which any number of processes may share.

Each shard is kept as a few sparse files, filled as ranges of it are read. No reader takes a lock:
a hole or a torn write fails the shard's own checksums, and is fetched again.

A full cache admits nothing new in place of what is in use. Evicting the least recently used would
always drop what the next epoch is about to need; keeping a fixed part hits on all of that part.
"""

import fcntl
import logging
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from sparkdata.codec.primitives import Buffer
from sparkdata.errors import StorageError
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.exports.read.reader import cache_key

_SEGMENT_NAME = re.compile(r"([0-9a-f]{16})-[0-9]+\.segment")
_SEGMENTS_PER_SHARD = 16
_MIN_SEGMENT_BYTES = 256 << 10
_LEDGER = "bytes-held"  # locked by whoever adds or removes a file

logger = logging.getLogger(__name__)


class _Span(NamedTuple):
    path: str
    file_size: int
    offset: int  # in the file
    part: slice  # of the range that was asked for


class DiskCache:
    """With no `limit`, it may grow to half of the room on its disk."""

    def __init__(self, folder: str, limit: int | None, snapshots: Iterable[Snapshot]) -> None:
        self._folder, self._limit = os.path.join(folder, "sparkdata-cache"), limit or 0
        self._own_keys = {cache_key(each, shard) for each in snapshots for shard in each.shards}
        self._made = time.time()
        self._has_failed = False
        try:
            with self._ledger() as ledger:
                self._take_stock(ledger)  # which also mends what a crash left wrong
        except OSError as error:
            raise StorageError(f"Cannot use {folder} as cache_dir: {error.strerror}.") from None

    def read(self, key: str, size: int, start: int, into: memoryview) -> bool:
        try:
            for span in self._spans(key, size, start, len(into)):
                with open(span.path, "rb", buffering=0) as file:
                    file.seek(span.offset)
                    if file.readinto(into[span.part]) != len(into[span.part]):
                        return False
                    with suppress(PermissionError):
                        os.utime(file.fileno())
        except OSError:
            return False
        return True

    def write(self, key: str, size: int, start: int, data: Buffer) -> None:
        """A cache that fails costs speed, never the pass."""
        spans = list(self._spans(key, size, start, len(data)))
        try:
            if not all(os.path.exists(span.path) for span in spans):
                self._admit(spans)
            for span in spans:
                with suppress(FileNotFoundError), open(span.path, "r+b") as file:
                    file.seek(span.offset)
                    file.write(memoryview(data)[span.part])
        except OSError as error:
            if not self._has_failed:
                logger.warning("Could not write to the cache in %s: %s", self._folder, error)
            self._has_failed = True

    def _spans(self, key: str, size: int, start: int, length: int) -> Iterator[_Span]:
        step = max(_MIN_SEGMENT_BYTES, -(-size // _SEGMENTS_PER_SHARD))
        for first in range(start - start % step, start + length, step):
            low, high = max(first, start), min(first + step, start + length)
            path = os.path.join(self._folder, f"{key}-{first}.segment")
            yield _Span(
                path, min(step, size - first), low - first, slice(low - start, high - start)
            )

    def _admit(self, spans: list[_Span]) -> None:
        """Makes the missing files at their full size, if there is room for them all."""
        with self._ledger() as ledger:
            noted = os.pread(ledger, 8, 0)
            held = int.from_bytes(noted, "big") if len(noted) == 8 else self._take_stock(ledger)
            missing = [span for span in spans if not os.path.exists(span.path)]
            needed = sum(span.file_size for span in missing)
            held -= self._evict(held + needed - self._limit)
            if held + needed > self._limit:
                missing, needed = [], 0
            os.pwrite(ledger, max(0, held + needed).to_bytes(8, "big"), 0)
            for span in missing:
                with open(span.path, "xb") as file:
                    file.truncate(span.file_size)

    def _take_stock(self, ledger: int) -> int:
        """Also cuts a cache that was filled under a higher limit down to this one."""
        files = []
        with os.scandir(self._folder) as entries:
            for entry in entries:
                if match := _SEGMENT_NAME.fullmatch(entry.name):
                    status = entry.stat(follow_symlinks=False)
                    is_own = match[1] in self._own_keys
                    files.append((is_own, status.st_mtime, entry.path, status.st_size))
        held = sum(size for *_, size in files)
        self._limit = self._limit or (shutil.disk_usage(self._folder).free + held) // 2
        files.sort(reverse=True)  # the first to go is the last
        while held > self._limit:
            *_, path, size = files.pop()
            os.unlink(path)
            held -= size
        self._evictable = [(path, size) for is_own, _, path, size in files if not is_own]
        os.pwrite(ledger, held.to_bytes(8, "big"), 0)
        return held

    def _evict(self, wanted: int) -> int:
        """Only other data, which nobody has used since this loader was made."""
        freed = 0
        while freed < wanted and self._evictable:
            path, size = self._evictable.pop()
            with suppress(FileNotFoundError):
                if os.stat(path).st_mtime < self._made:
                    os.unlink(path)
                    freed += size
        return freed

    @contextmanager
    def _ledger(self) -> Iterator[int]:
        """The kernel drops the lock when its process dies."""
        os.makedirs(self._folder, exist_ok=True)
        descriptor = os.open(os.path.join(self._folder, _LEDGER), os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield descriptor
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing would not do if a fork had a copy
            os.close(descriptor)
