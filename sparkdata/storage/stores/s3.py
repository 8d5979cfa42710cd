"""S3 and its relatives, with one request for each operation wherever S3 allows it."""

import errno
import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

import aiohttp
from botocore import exceptions as boto
from botocore.parsers import ResponseParserError
from fsspec.asyn import sync

from sparkdata.errors import NotFoundError
from sparkdata.storage.ranged_file import file_of_parts
from sparkdata.storage.retries import TRANSIENT_STATUSES, looks_transient
from sparkdata.storage.store import Info, Parts, Store
from sparkdata.storage.stores.s3_ranges import SignedRanges

_CONNECTIONS = 64  # botocore's 10 would queue the loader's reads
_MAX_SINGLE_UPLOAD = 1 << 30
_UPLOAD_PART = 64 << 20
_READ_CHUNK = 1 << 20
_LOST = (
    aiohttp.ClientConnectionError,
    aiohttp.ClientPayloadError,
    boto.ConnectionError,
    boto.HTTPClientError,
    boto.IncompleteReadError,
    ResponseParserError,
)
_TRANSIENT_CODES = {
    "BadDigest",
    "ConditionalRequestConflict",
    "IncompleteBody",
    "InternalError",
    "OperationAborted",
    "RequestTimeout",
    "SlowDown",
    "XAmzContentChecksumMismatch",
    "XAmzContentSHA256Mismatch",
}


class S3Store(Store):
    uploads_are_atomic = True

    def __init__(self, filesystem: type, options: Mapping[str, Any]) -> None:
        # Left on, the retries of botocore, of s3fs and our own would multiply.
        config = {"max_pool_connections": _CONNECTIONS, "retries": {"total_max_attempts": 1}}
        own = {
            "config_kwargs": config | dict(options.get("config_kwargs") or {}),
            "skip_instance_cache": True,
            "use_listings_cache": False,
        }
        self._fs = filesystem(**{**options, **own})
        self._fs.retries = 1
        self._ranges = SignedRanges(self._fs)
        self._listed_whole: set[str] = set()  # the buckets that list nothing less than a folder

    def is_transient(self, error: Exception) -> bool:
        status, code = _answer(error)
        if status:
            return status in TRANSIENT_STATUSES or code in _TRANSIENT_CODES
        if isinstance(error, boto.SSLError | aiohttp.ClientSSLError):
            return False
        return isinstance(error, _LOST) or looks_transient(error)

    def read(self, path: str, start: int, stop: int | None) -> bytes:
        chunks: list[bytes] = []
        self._download(path, start, stop, lambda _, chunk: chunks.append(chunk))
        return b"".join(chunks)

    def read_into(self, path: str, buffer: memoryview, start: int) -> int:
        def fill(at: int, chunk: bytes) -> None:
            buffer[at : at + len(chunk)] = chunk

        return self._download(path, start, start + len(buffer), fill)

    def stat(self, path: str) -> Info:
        request, name = self._object(path), posixpath.basename(path)
        bucket, key = request.values()
        refusal = None
        try:
            if key:
                item = self._fs.call_s3("head_object", **request, **self._fs.req_kw)
                return Info(name, False, item["ContentLength"], item["LastModified"].timestamp())
        except FileNotFoundError:
            pass
        except PermissionError as error:
            refusal = error  # a policy for "folder/*" does not cover the key "folder"
        if self._first_key(bucket, key and f"{key}/") or not key:
            return Info(name, is_folder=True)
        if refusal and self._is_listed(bucket, key):
            raise refusal
        raise FileNotFoundError(path)

    def children(self, path: str, prefix: str, after: str) -> list[Info]:
        """S3 Express refuses a prefix that does not end in "/", and a name to start after."""
        bucket, key = self._object(path).values()
        is_narrowed = (prefix or after) and bucket not in self._listed_whole
        if is_narrowed:
            start = {"StartAfter": posixpath.join(key, after)} if after else {}
            try:
                return list(self._list(path, prefix, Delimiter="/", **start))
            except OSError as error:
                if _answer(error)[0] not in (400, 501) or self.is_transient(error):
                    raise
        found = list(self._list(path, "", Delimiter="/"))
        if is_narrowed:
            self._listed_whole.add(bucket)
        return found

    def descendants(self, path: str) -> list[Info]:
        return list(self._list(path, ""))

    def upload(self, path: str, parts: Parts, exclusive: bool) -> None:
        body = file_of_parts(parts)  # joining them would double a task's memory
        if body.size > _MAX_SINGLE_UPLOAD and not exclusive:
            self._upload_in_parts(path, body)
            return
        condition = {"IfNoneMatch": "*"} if exclusive else {}
        try:
            self._fs.call_s3("put_object", **self._object(path), Body=body, **condition)
        except OSError as error:
            status, code = _answer(error)
            if status == 412:
                raise FileExistsError(path) from None
            if code == "NoSuchBucket":
                bucket = self._object(path)["Bucket"]
                raise NotFoundError(f'There is no bucket "{bucket}". Create it first.') from None
            raise

    def rename(self, source: str, target: str, exclusive: bool) -> None:
        self._fs.cp_file(source, target)
        self.delete(source)

    def delete(self, path: str) -> None:
        self._fs.call_s3("delete_object", **self._object(path))

    def _object(self, path: str) -> dict[str, str]:
        bucket, key, _ = self._fs.split_path(path)
        return {"Bucket": bucket, "Key": key}

    def _first_key(self, bucket: str, prefix: str) -> str | None:
        """A page may be empty and not the last, as after deletions in a bucket with versions."""
        pages = self._pages({"Bucket": bucket, "Prefix": prefix}, first_size=1)
        return next((item["Key"] for page in pages for item in page.get("Contents", ())), None)

    def _is_listed(self, bucket: str, key: str) -> bool:
        with suppress(PermissionError):
            return self._first_key(bucket, key) == key
        return False

    def _download(
        self, path: str, start: int, stop: int | None, take: Callable[[int, bytes], None]
    ) -> int:
        """Calls `take` with the offset and the bytes of each chunk, and returns the count."""
        request = self._object(path) | self._fs.req_kw
        if not request["Key"]:
            raise IsADirectoryError(errno.EISDIR, "it is a bucket")
        if start or stop is not None:
            request["Range"] = f"bytes={start}-{'' if stop is None else stop - 1}"

        async def fetch() -> int:
            count = 0
            with closing(await self._ranges.get(request)) as body:
                while chunk := await body.read(_READ_CHUNK):
                    take(count, chunk)
                    count += len(chunk)
            return count

        try:
            return int(sync(self._fs.loop, fetch))
        except OSError as error:
            if _answer(error)[0] == 416:  # the range begins after the end
                return 0
            raise

    def _list(self, path: str, prefix: str, **request: str) -> Iterator[Info]:
        bucket, key = self._object(path).values()
        folder = f"{key}/" if key else ""
        for page in self._pages(request | {"Bucket": bucket, "Prefix": folder + prefix}):
            for item in page.get("CommonPrefixes", ()):
                if name := item["Prefix"][len(folder) : -1]:
                    yield Info(name, is_folder=True)
            for item in page.get("Contents", ()):
                if not item["Key"].endswith("/"):  # consoles and Hadoop mark folders so
                    modified = item["LastModified"].timestamp()
                    yield Info(item["Key"][len(folder) :], False, item["Size"], modified)

    def _pages(self, request: Mapping[str, str], first_size: int | None = None) -> Iterator[Any]:
        more: dict[str, Any] = {"MaxKeys": first_size} if first_size else {}
        while True:
            page = self._fs.call_s3("list_objects_v2", **request, **more, **self._fs.req_kw)
            yield page
            if not page.get("IsTruncated"):
                return
            more = {"ContinuationToken": page["NextContinuationToken"]}

    def _upload_in_parts(self, path: str, body: Any) -> None:
        file = self._fs.open(path, "wb", block_size=_UPLOAD_PART, autocommit=False)
        try:
            with file:
                while chunk := body.read(_UPLOAD_PART):
                    file.write(chunk)
            file.commit()
        except BaseException:
            file.discard()
            raise


def _answer(error: BaseException) -> tuple[int | None, str | None]:
    """The HTTP status and S3's error code, if the server answered."""
    for candidate in (error, error.__cause__):
        if isinstance(candidate, boto.ClientError):
            response = candidate.response
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            return status, response.get("Error", {}).get("Code")
    return None, None
