"""Takes a URI apart into what may be shown and what must not be."""

import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from sparkdata.arguments import flag, shown
from sparkdata.errors import SparkDataError, StorageError, UsageError
from sparkdata.messages import Option
from sparkdata.storage.access import EXTRAS, Access, filesystem_class
from sparkdata.storage.hadoop import hadoop_user
from sparkdata.storage.logins import Login, find_login, without_secrets
from sparkdata.storage.options import options_for

_SCHEME = re.compile(r"([A-Za-z][\w+.-]+)(?:://|::(?=.*://))")
# As Hadoop prints them. But hdfs:/host:8020/x is a URI that lost a slash.
_SHORT_FORM = re.compile(r"^(file:|hdfs:(?!/[^/]*:))/(?!/)", re.IGNORECASE)
_MISSPELLED = re.compile(r"([^/]*?)([A-Za-z][\w+.-]+):(/+)(.*)", re.DOTALL)
_HADOOP_SCHEMES = {"viewfs", "s3n", "abfss", "wasb", "wasbs"}  # that fsspec may not list
_AZURE_HOST = re.compile(r"(?:([^@/]+)@)?(([^./@]+)\.(?:dfs|blob)\.[^/]+)(/.*)?", re.DOTALL)
_ENDS_A_HOST = re.compile(r"[/?#\[\]\s]|^:|(?<=:):")


class UriParts(NamedTuple):
    origin: str
    path: str
    access: Access
    container: str = ""


def parse_uri(uri: Any, storage_options: Any) -> UriParts:
    text = os.fspath(uri) if isinstance(uri, os.PathLike) else uri
    if not isinstance(text, str) or not text or "\0" in text:
        raise UsageError(f"Expected a path or a URI, found {shown(text)}.")
    if not isinstance(storage_options, Mapping | None):
        found = type(storage_options).__name__
        raise UsageError(
            Option("storage_options", python="storage_options"), f" must be a dict, not a {found}."
        )
    options = dict(storage_options or {})
    text = _SHORT_FORM.sub(r"\1///", text)
    scheme = _SCHEME.match(text)
    protocol, rest = (scheme[1].lower(), text[scheme.end() :]) if scheme else ("", text)
    login = find_login(text)
    if scheme is None or protocol in ("file", "local"):
        path = _absolute(_unescape(re.sub(r"^localhost(?=/)", "", rest)) if scheme else text)
        if scheme is None:
            _refuse_misspelled(text)
        if login and "://" in login.before and not os.path.lexists(path):
            raise UsageError(f"Expected a path or a URI, found a mix of both: {shown(text)}.")
        return UriParts("", path, Access(has_single_writer=_pop_single_writer(options)))
    options = options_for(text, options)
    is_single = _pop_single_writer(options)
    rest = login.after if login else rest
    extra = "" if "::" in scheme[0] else EXTRAS.get(protocol)
    if extra == "s3":
        parts = _parse_s3(protocol, rest, login, options)
    elif extra == "gcs":
        parts = _parse_bucket(protocol, rest, options)
    elif extra == "azure":
        parts = _parse_azure(protocol, rest, options)
    elif extra == "hdfs":
        parts = _parse_hadoop(protocol, rest, login, options)
    else:
        parts = _parse_other(scheme[1], text, login, options)
    return parts._replace(
        access=replace(_with_secrets(parts.access, login), has_single_writer=is_single)
    )


def _pop_single_writer(options: dict[str, Any]) -> bool:
    return flag("single_writer", options.pop("single_writer", False))


def _with_secrets(access: Access, login: Login | None) -> Access:
    if login is None:
        return access
    secrets = (login.password, unquote(login.password))
    return replace(access, secrets=secrets, is_ambiguous=login.is_ambiguous)


def _refuse_misspelled(text: str) -> None:
    """Taken for a relative path, gs:/x would be a folder on each machine's own disk."""
    if (found := _MISSPELLED.fullmatch(text)) is None:
        return
    import fsspec

    lead, scheme, slashes, rest = found.groups()
    protocol = scheme.lower()
    is_known = protocol in {*fsspec.available_protocols(), *fsspec.registry, *_HADOOP_SCHEMES}
    is_uri = len(slashes) > 1 or (is_known and not lead.strip())
    if not is_uri and (lead.strip() or os.path.isdir(f"{lead}{scheme}:")):
        return
    spelling = without_secrets(f"{protocol}://{rest}")
    if protocol == "dbfs":
        path = spelling.removeprefix("dbfs:/")
        spelling = path if path.startswith("/Volumes/") else f"/dbfs{path}, where that is mounted"
    elif protocol == "viewfs" and len(slashes) == 1:
        spelling = spelling.replace("//", "///", 1)
    fault = "needs two slashes after its scheme (pathlib.Path drops one)"
    raise UsageError(
        f'This URI with the scheme "{scheme}:" {f"has {lead!r} before it" if lead else fault}. '
        f'Write {spelling}. For a local folder of that name, begin the path with "./".'
    )


def _absolute(path: str) -> str:
    """On the driver, since an executor has another working folder."""
    path = os.path.expanduser(path)
    resolve = os.path.realpath if ".." in path.split("/") else os.path.abspath
    return resolve(path).replace(os.sep, "/")


def _unescape(path: str) -> str:
    """Python and Java write a space in a file: URI as %20, Hadoop does not. What exists wins."""
    escaped = re.match(r".*%[^/]*", path)
    return unquote(path) if escaped and not os.path.lexists(escaped[0]) else path


def _parse_s3(protocol: str, path: str, login: Login | None, options: dict[str, Any]) -> UriParts:
    if login:
        options = {"key": unquote(login.user), "secret": unquote(login.password)} | options
    return _parse_bucket(protocol, path, options)


def _parse_bucket(protocol: str, path: str, options: dict[str, Any]) -> UriParts:
    filesystem_class(protocol)
    path = re.sub("/+", "/", path).rstrip("/")
    if not path or path.startswith("/"):
        raise UsageError(f"Expected {protocol}://bucket/path, found no bucket.")
    return UriParts(f"{protocol}://", path, Access(protocol, options))


def _parse_azure(protocol: str, rest: str, options: dict[str, Any]) -> UriParts:
    """The path begins with the container, wherever the URI has it."""
    if re.search(r"\?(.*&)?sig=", rest):  # or it would become part of the blobs' names
        raise UsageError(
            "The URI ends in a shared access signature. Give that as sas_token, in ",
            Option("storage_options", python="storage_options"),
            ".",
        )
    if (found := _AZURE_HOST.fullmatch(rest)) is None:
        if "@" in rest.partition("/")[0]:
            raise UsageError(
                f"Expected {protocol}://container@account.dfs.core.windows.net/path or "
                f"{protocol}://container/path, found no such host after the container."
            )
        return _parse_bucket(protocol, rest, options)
    container, host, account, path = found.groups("")
    if (other := _account_of_credentials(options)) not in (None, account):
        raise UsageError(
            f'The URI names the Azure account "{account}", but the credentials are for "{other}". '
            "Give each account its own: ",
            Option(
                "storage_options", {f"{protocol}://{rest.partition('/')[0]}": {"sas_token": "..."}}
            ),
            ", with no AZURE_STORAGE_CONNECTION_STRING for another.",
        )
    options = {"account_host": host.replace(".dfs.", ".blob."), **options, "account_name": account}
    parts = _parse_bucket(protocol, (container + path).lstrip("/"), options)
    return parts._replace(origin=f"{protocol}://{'@' * bool(container)}{host}/")


def _account_of_credentials(options: Mapping[str, Any]) -> str | None:
    """adlfs follows a connection string to its account, whatever else it is told."""
    text = options.get("connection_string") or os.environ.get("AZURE_STORAGE_CONNECTION_STRING")
    if named := re.search(r"AccountName=([^;]+)", str(text), re.IGNORECASE):
        return named[1]
    has_secret = options.get("account_key") or options.get("sas_token")
    return options.get("account_name") if has_secret else None


def format_uri(origin: str, path: str) -> str:
    """Azure's container leads the path, but stands before the "@" of the URI."""
    if "://@" in origin and origin.endswith("/"):
        container, _, below = path.partition("/")
        return (origin.replace("@", f"{container}@") + below).removesuffix("/")
    return origin + path


def _parse_hadoop(
    protocol: str, rest: str, login: Login | None, options: dict[str, Any]
) -> UriParts:
    filesystem_class(protocol)
    authority, _, path = rest.partition("/")
    match = re.fullmatch(r"(?:([^@]*)@)?(\[.*\]|[^:]*)(?::(\d+))?", authority)
    if match is None:
        raise UsageError(f"Expected {protocol}://host:port/path; the port is not a number.")
    user, host, port = match.groups()
    given = {"host": host, "port": port and int(port)}
    if protocol == "webhdfs":
        given["user"] = unquote(login.user) if login else user
        given["password"] = login and unquote(login.password)
    options = {key: value for key, value in given.items() if value} | options
    path = posixpath.normpath("/" + path.lstrip("/"))
    access = Access(protocol, options, user=hadoop_user(protocol))
    return UriParts(f"{protocol}://{authority}", path, access)


def _parse_other(
    protocol: str, text: str, login: Login | None, options: dict[str, Any]
) -> UriParts:
    import fsspec

    kind = filesystem_class(protocol)
    visible = without_secrets(text).rstrip("/")
    if login:  # or a part of the password would be taken for the host and the path
        password = _ENDS_A_HOST.sub(lambda found: quote(found[0], ""), login.password)
        text = f"{login.before}{login.user}:{password}@{login.after}"
    try:
        fs, path = fsspec.core.url_to_fs(text, **options)
    except SparkDataError:
        raise
    except Exception as error:
        reason = _with_secrets(Access(protocol, options), login).redact(str(error))
        failure = StorageError(f"Could not open {visible}: {reason}")
    else:
        access = Access(protocol, dict(fs.storage_options), f"{kind.__module__}.{kind.__name__}")
        if "://" in path:  # HTTP keeps the whole URL as its path
            return UriParts("", path.rstrip("/"), access)
        first, chained, container = visible.partition("::")
        if chained and "://" in first:  # such as zip://a.csv::s3://bucket/b.zip
            return UriParts(f"{protocol}://", path, access, chained + container)
        is_suffix = path and visible.endswith(path)
        return UriParts(visible.removesuffix(path) if is_suffix else f"{protocol}://", path, access)
    raise failure
