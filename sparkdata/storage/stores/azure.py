"""Azure's Blob Storage and Data Lake, through the client that adlfs sets up.

adlfs's own calls cut a name at "#", list a folder's neighbours too, and do not wait for a copy.
"""

import posixpath
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import aiohttp
from azure.core import exceptions as azure
from fsspec.asyn import sync

from sparkdata.errors import NotFoundError
from sparkdata.storage.ranged_file import file_of_parts
from sparkdata.storage.retries import TRANSIENT_STATUSES, looks_transient
from sparkdata.storage.store import Info, Parts, Store

T = TypeVar("T")

_ONCE = {"retry_total": 0}  # the client's retries pause for a minute, and would multiply with ours
_LOST = (
    azure.ServiceRequestError,
    azure.ServiceResponseError,
    azure.IncompleteReadError,
    aiohttp.ClientPayloadError,
)


class AzureStore(Store):
    uploads_are_atomic = True

    def __init__(self, filesystem: type, options: Mapping[str, Any]) -> None:
        self._fs = filesystem(**{**options, "skip_instance_cache": True})
        limits = ("timeout", "connection_timeout", "read_timeout")
        self._settings = _ONCE | {name: options[name] for name in limits if name in options}

    def is_transient(self, error: Exception) -> bool:
        if isinstance(getattr(error, "inner_exception", None), _LOST) or isinstance(error, _LOST):
            return "certificate" not in str(error)
        if isinstance(error, azure.HttpResponseError) and error.status_code:
            return error.status_code in TRANSIENT_STATUSES
        return looks_transient(error)

    def read(self, path: str, start: int, stop: int | None) -> bytes:
        async def fetch(container: Any, key: str) -> bytes:
            if not key:
                raise IsADirectoryError("it is a container")
            span = (start or None, None) if stop is None else (start, stop - start)
            try:
                download = await container.download_blob(key, *span, **self._settings)
            except azure.HttpResponseError as error:
                if error.status_code == 416:  # the range begins after the end
                    return b""
                raise
            return bytes(await download.readall())

        return self._call(fetch, path)

    def stat(self, path: str) -> Info:
        name = posixpath.basename(path)

        async def look(container: Any, key: str) -> Info:
            if key:
                with suppress(azure.ResourceNotFoundError):
                    blob = container.get_blob_client(key)
                    return _info(name, await blob.get_blob_properties(**self._settings))
            below = container.list_blobs(key and f"{key}/", results_per_page=1, **self._settings)
            if await anext(below, None) is None and key:
                raise FileNotFoundError(path)
            return Info(name, is_folder=True)

        return self._call(look, path)

    def children(self, path: str, prefix: str, after: str) -> list[Info]:
        return self._list("walk_blobs", path, prefix)

    def descendants(self, path: str) -> list[Info]:
        return [info for info in self._list("list_blobs", path, "") if not info.is_folder]

    def upload(self, path: str, parts: Parts, exclusive: bool) -> None:
        async def put(container: Any, key: str) -> None:
            body = file_of_parts(parts)
            await container.upload_blob(
                key, body, length=body.size, overwrite=not exclusive, **self._settings
            )

        try:
            self._call(put, path)
        except FileNotFoundError:
            name = path.partition("/")[0]
            raise NotFoundError(f'There is no container "{name}". Create it first.') from None

    def delete(self, path: str) -> None:
        self._call(lambda container, key: container.delete_blob(key, **self._settings), path)

    def _list(self, method: str, path: str, prefix: str) -> list[Info]:
        async def fetch(container: Any, key: str) -> list[Info]:
            folder = key and f"{key}/"
            blobs = getattr(container, method)(folder + prefix, ["metadata"], **self._settings)
            found = {_info(blob.name[len(folder) :], blob) async for blob in blobs}
            return [info for info in found if info.name]

        return self._call(fetch, path)

    def _call(self, request: Callable[[Any, str], Awaitable[T]], path: str) -> T:
        name, _, key = path.partition("/")

        async def send() -> T:
            return await request(self._fs.service_client.get_container_client(name), key)

        try:
            result: T = sync(self._fs.loop, send)
        except azure.HttpResponseError as error:
            if isinstance(error, azure.ResourceNotFoundError):
                raise FileNotFoundError(path) from None
            if getattr(error, "error_code", None) == "BlobAlreadyExists":
                raise FileExistsError(path) from None
            if isinstance(error, azure.ClientAuthenticationError) or error.status_code == 403:
                raise PermissionError(str(error)) from None
            raise
        return result


def _info(name: str, blob: Any) -> Info:
    """Data Lake and Hadoop keep an empty blob for each folder, and mark it in its metadata."""
    marks = {key.lower(): value for key, value in (blob.get("metadata") or {}).items()}
    if blob.name.endswith("/") or "true" in map(marks.get, ("hdi_isfolder", "is_directory")):
        return Info(name.removesuffix("/"), is_folder=True)
    return Info(name, False, blob.size, blob.last_modified.timestamp())
