"""The local disk and mounted file systems, without fsspec, whose import takes a while."""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from sparkdata.storage.store import Info, Parts, Scattered, Store

_UNSUPPORTED = {errno.EPERM, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL}
_MOST_BUFFERS = 1024  # in one system call: IOV_MAX
_ELSEWHERE = (
    "Write to the store behind the mount by its own URI, such as s3:// or gs://, "
    "or to a disk, and copy the folder"
)


class LocalStore(Store):
    def read(self, path: str, start: int, stop: int | None) -> bytes:
        with open(path, "rb") as file:
            if start:
                file.seek(start)
            return file.read(-1 if stop is None else stop - start)

    def read_scattered(self, path: str, ranges: Sequence[Scattered]) -> int:
        total, descriptor = 0, os.open(path, os.O_RDONLY)
        try:
            for start, buffers in ranges:
                at, stop = start, start + sum(map(len, buffers))
                while count := os.preadv(descriptor, buffers[:_MOST_BUFFERS], at):
                    if (at := at + count) == stop:
                        break
                    buffers = _unfilled(buffers, count)
                total += at - start
        finally:
            os.close(descriptor)
        return total

    def stat(self, path: str) -> Info:
        return _info(os.path.basename(path), os.stat(path))

    def children(self, path: str, prefix: str, after: str) -> list[Info]:
        found = []
        for name in os.listdir(path):
            if name > after and name.startswith(prefix):
                with suppress(FileNotFoundError):  # deleted since
                    found.append(_info(name, os.stat(os.path.join(path, name))))
        return found

    def upload(self, path: str, parts: Parts, exclusive: bool) -> None:
        self._make_folder(os.path.dirname(path))
        with open(path, "wb") as file:
            file.writelines(parts)

    def rename(self, source: str, target: str, exclusive: bool) -> None:
        self._make_folder(os.path.dirname(target))
        if not exclusive:
            with _needing("rename files"):
                os.replace(source, target)
            return
        self.flush(source)
        if not _link(source, target):
            _rename_under_lock(source, target)
        self.flush(os.path.dirname(target))
        with suppress(OSError):
            os.unlink(source)

    def race_hazard(self, path: str, staging: str) -> str | None:
        """A hard link is settled by the server, on NFS and SMB too. A folder's lock is not."""
        with self._temporary(path, staging) as first, self._temporary(path, staging) as second:
            self.upload(first, [], exclusive=False)  # Linux may refuse to link another's file
            if has_links := _link(first, second):
                self.delete(second)
            self.delete(first)
        return (
            None if has_links else "has no hard links, and its locks may hold on one machine only"
        )

    def delete(self, path: str) -> None:
        os.unlink(path)

    def _make_folder(self, path: str) -> None:
        """A file survives a power cut only if each folder on the way to it does."""
        if os.path.isdir(path) or (parent := os.path.dirname(path)) == path:
            return
        self._make_folder(parent)
        try:
            os.mkdir(path)
        except FileExistsError:
            if not os.path.isdir(path):
                raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR)) from None
        with suppress(PermissionError):  # one may write to a folder that one may not read
            self.flush(parent)

    def flush(self, path: str) -> None:
        if os.name != "posix":
            return
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
        finally:
            os.close(descriptor)


def _unfilled(buffers: Sequence[memoryview], count: int) -> list[memoryview]:
    """What is left of them after a read of so many bytes."""
    first = 0
    while count >= buffers[first].nbytes:
        count -= buffers[first].nbytes
        first += 1
    return [buffers[first][count:], *buffers[first + 1 :]]


def _info(name: str, status: os.stat_result) -> Info:
    is_folder = stat.S_ISDIR(status.st_mode)
    return Info(name, is_folder, 0 if is_folder else status.st_size, status.st_mtime)


def _link(source: str, target: str) -> bool:
    """False on a file system without hard links."""
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno not in {*_UNSUPPORTED, errno.EXDEV, errno.EMLINK}:
            raise
        return False
    return True


@contextmanager
def _needing(ability: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in {errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOLCK}:
            raise
        raise OSError(error.errno, f"this file system cannot {ability}. {_ELSEWHERE}") from None


def _rename_under_lock(source: str, target: str) -> None:
    """For file systems without hard links. The lock ends with the process, however that ends."""
    import fcntl

    folder = os.open(os.path.dirname(target), os.O_RDONLY)
    try:
        with _needing("link or lock files, so commits could be lost"):
            fcntl.flock(folder, fcntl.LOCK_EX)
        if os.path.lexists(target):
            raise FileExistsError(target)
        with _needing("rename files"):
            os.rename(source, target)
    finally:
        os.close(folder)
