"""Google Cloud Storage. gcsfs signs in and moves the bytes; its listings take no starting name."""

import inspect
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Any

import aiohttp
import requests
from fsspec.asyn import sync
from gcsfs.retry import HttpError
from google.auth.exceptions import RefreshError, TransportError

from sparkdata.errors import NotFoundError
from sparkdata.storage.retries import TRANSIENT_STATUSES, looks_transient
from sparkdata.storage.store import Info, Parts, Store

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=120)  # gcsfs would wait for ever
_LOST = (
    aiohttp.ClientConnectionError,
    aiohttp.ClientPayloadError,
    requests.exceptions.ProxyError,  # what gcsfs makes of a 502
    RefreshError,
    TransportError,
)


class GcsStore(Store):
    uploads_are_atomic = True

    def __init__(self, filesystem: type, options: Mapping[str, Any]) -> None:
        own = {"skip_instance_cache": True, "use_listings_cache": False}
        self._fs = fs = filesystem(**{"requests_timeout": _TIMEOUT, **options, **own})
        # No setting turns gcsfs's retries off, and half a minute of them would multiply with ours.
        fs._request = partial(inspect.unwrap(type(fs)._request), fs)

    def is_transient(self, error: Exception) -> bool:
        if isinstance(error, HttpError):
            return error.code in TRANSIENT_STATUSES
        if isinstance(error, PermissionError):  # a token that just ran out, or a failed renewal
            return "Invalid Credentials" in str(error)
        if isinstance(error, aiohttp.ClientSSLError):
            return False
        return isinstance(error, _LOST) or looks_transient(error)

    def read(self, path: str, start: int, stop: int | None) -> bytes:
        if "/" not in path:
            raise IsADirectoryError("it is a bucket")
        try:
            with _python_errors():
                return bytes(self._fs.cat_file(path, start=start or None, end=stop))
        except HttpError as error:
            if error.code == 416:  # the range begins after the end
                return b""
            raise

    def stat(self, path: str) -> Info:
        bucket, _, key = path.partition("/")
        name = posixpath.basename(path)
        if key:
            with suppress(FileNotFoundError):
                return _file(name, self._get("b/{}/o/{}", bucket, key))
        below = self._get("b/{}/o", bucket, prefix=key and f"{key}/", maxResults=1)
        if key and not any(map(below.get, ("items", "nextPageToken"))):
            raise FileNotFoundError(path)
        return Info(name, is_folder=True)

    def children(self, path: str, prefix: str, after: str) -> list[Info]:
        start = posixpath.join(path.partition("/")[2], after) if after else None
        return list(self._list(path, prefix, delimiter="/", startOffset=start))

    def descendants(self, path: str) -> list[Info]:
        return list(self._list(path, ""))

    def upload(self, path: str, parts: Parts, exclusive: bool) -> None:
        try:
            with _python_errors():
                mode = "create" if exclusive else "overwrite"
                self._fs.pipe_file(path, b"".join(parts), mode=mode)
        except FileNotFoundError:
            bucket = path.partition("/")[0]
            raise NotFoundError(f'There is no bucket "{bucket}". Create it first.') from None

    def rename(self, source: str, target: str, exclusive: bool) -> None:
        with _python_errors():
            sync(self._fs.loop, self._fs._mv_file, source, target)  # mv() takes names for patterns

    def delete(self, path: str) -> None:
        with _python_errors():
            self._fs.call("DELETE", "b/{}/o/{}", *path.split("/", 1))

    def _get(self, template: str, *names: str, **query: Any) -> Any:
        with _python_errors():
            return self._fs.call("GET", template, *names, json_out=True, **query)

    def _list(self, path: str, prefix: str, **query: str | None) -> Iterator[Info]:
        bucket, _, key = path.partition("/")
        folder = key and f"{key}/"
        while True:
            page = self._get("b/{}/o", bucket, prefix=folder + prefix, **query)
            for below in page.get("prefixes", ()):
                if name := below[len(folder) : -1]:
                    yield Info(name, is_folder=True)
            for item in page.get("items", ()):
                if not item["name"].endswith("/"):  # consoles and Hadoop mark folders so
                    yield _file(item["name"][len(folder) :], item)
            if "nextPageToken" not in page:
                return
            query["pageToken"] = page["nextPageToken"]


@contextmanager
def _python_errors() -> Iterator[None]:
    try:
        yield
    except HttpError as error:
        if error.code == 401:
            raise PermissionError(error.message) from None
        raise
    except OSError as error:
        if str(error).startswith("Forbidden"):  # then the request, and on a new line the reason
            raise PermissionError(str(error).partition("\n")[2] or "Forbidden") from None
        raise


def _file(name: str, item: Mapping[str, Any]) -> Info:
    return Info(name, False, int(item["size"]), datetime.fromisoformat(item["updated"]).timestamp())
