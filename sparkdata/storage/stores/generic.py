"""Any other fsspec file system, through the calls that all of them have."""

import os
import posixpath
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem

from sparkdata.storage.store import Info, Parts, Store
from sparkdata.storage.stores.local import LocalStore

_TIME_KEYS = ("mtime", "LastModified", "last_modified", "updated", "modified", "created")
# Where a file system has no exclusive create of its own, at least our threads take turns.
_CREATING = threading.Lock()


class GenericStore(Store):
    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect = connect  # fsspec keeps an instance for each thread that needs its own
        fs = connect()
        # The default mv copies, so staging would gain nothing. Object stores need none.
        self._can_move = type(fs).mv is not AbstractFileSystem.mv
        self.uploads_are_atomic = not self._can_move
        self._is_on_disk = isinstance(fs, LocalFileSystem)

    def read(self, path: str, start: int, stop: int | None) -> bytes:
        fs = self._uncached()
        try:
            return bytes(fs.cat_file(path, start=start or None, end=stop))
        except Exception as error:
            # Servers refuse a range that begins after the end.
            if start and not self.is_transient(error) and start >= self.stat(path).size:
                return b""
            raise

    def stat(self, path: str) -> Info:
        return _info(self._uncached().info(path))

    def children(self, path: str, prefix: str, after: str) -> list[Info]:
        listed = self._uncached().ls(path, detail=True)
        return [_info(item) for item in listed if item["name"].strip("/") != path.strip("/")]

    def upload(self, path: str, parts: Parts, exclusive: bool) -> None:
        fs = self._uncached()
        _make_parents(fs, path)
        if not self.uploads_are_atomic:
            with fs.open(path, "wb") as file:
                for part in parts:
                    file.write(part)
        elif not exclusive:
            fs.pipe_file(path, b"".join(parts))
        else:
            self._pipe_new(path, b"".join(parts))

    def rename(self, source: str, target: str, exclusive: bool) -> None:
        fs = self._uncached()
        _make_parents(fs, target)
        if not self._can_move:
            super().rename(source, target, exclusive)
        elif not exclusive:
            fs.mv(source, target)
        elif self._is_on_disk and os.path.exists(source):
            LocalStore().rename(source, target, exclusive)
        else:
            with _CREATING:
                self._check_free(target)
                fs.mv(source, target)

    def delete(self, path: str) -> None:
        self._connect().rm_file(path)

    def flush(self, path: str) -> None:
        if self._is_on_disk and os.path.exists(path):
            LocalStore().flush(path)

    def race_hazard(self, path: str, staging: str) -> str | None:
        if self._is_on_disk and os.path.exists(path):
            return LocalStore().race_hazard(path, staging)
        if isinstance(self._connect(), MemoryFileSystem):  # one process, whose threads take turns
            return None
        return "is not known to create a file only if it is absent"

    def _uncached(self) -> Any:
        fs = self._connect()
        fs.invalidate_cache()
        fs.dircache.clear()
        return fs

    def _check_free(self, path: str) -> None:
        """Not fs.exists(), which takes any failure for a no."""
        with suppress(FileNotFoundError):
            self.stat(path)
            raise FileExistsError(path)

    def _pipe_new(self, path: str, data: bytes) -> None:
        with _CREATING:
            self._check_free(path)
            try:
                self._connect().pipe_file(path, data, mode="create")
            except FileExistsError:
                raise
            except Exception:
                with suppress(Exception):  # the first error says more
                    kept = self.read(path, 0, None)
                    if kept != data and data.startswith(kept):
                        self.delete(path)
                raise


def _make_parents(fs: Any, path: str) -> None:
    # On an object store, which is what asynchronous ones are, this would create the bucket.
    if not fs.async_impl:
        with suppress(FileExistsError):
            fs.makedirs(posixpath.dirname(path), exist_ok=True)


def _info(item: Mapping[str, Any]) -> Info:
    name = posixpath.basename(item["name"].rstrip("/"))
    is_folder = item["type"] == "directory"
    size = 0 if is_folder else item.get("size") or 0
    return Info(name, is_folder, size, _modified(item))


def _modified(item: Mapping[str, Any]) -> float:
    """Now if the store does not say, so that gc never takes a file for older than it is."""
    for value in map(item.get, _TIME_KEYS):
        if isinstance(value, datetime):
            return value.timestamp()
        if isinstance(value, int | float):
            return value
    return time.time()
