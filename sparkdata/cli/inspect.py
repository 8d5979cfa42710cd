"""sparkdata inspect."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import click

import sparkdata
from sparkdata.cli.options import storage_option
from sparkdata.cli.wording import as_typed
from sparkdata.codec.nd4j import starts_array
from sparkdata.codec.primitives import pack_text
from sparkdata.errors import FormatError, StorageError
from sparkdata.exports.export import Export, open_export, snapshot_of
from sparkdata.exports.log.commit import Commit
from sparkdata.exports.log.log import Log
from sparkdata.exports.log.partitions import PartitionName, shown_name
from sparkdata.exports.summary import as_text, summarize
from sparkdata.messages import printable
from sparkdata.storage.concurrency import map_requests
from sparkdata.storage.location import Location, StorageOptions

_SHOWN_VERSIONS = 10


@click.command()
@click.argument("uri")
@click.option("--json", "as_json", is_flag=True, help="For scripts.")
@click.option("--version", type=int, help="An earlier version.")
@storage_option
def inspect(uri: str, as_json: bool, version: int | None, storage_options: StorageOptions) -> None:
    """Describe an export, or a DL4J folder or file.

    \b
    Examples:
      sparkdata inspect out/iris
      sparkdata inspect s3://ml/clicks --json
      sparkdata inspect dataset_0.bin
    """
    if facts := _describe_other_file(uri, storage_options):
        text = "\n".join([as_typed(uri), *(f"  {name}: {value}" for name, value in facts.items())])
    else:
        export = open_export(uri, version, storage_options)
        facts = summarize(export) | {"versions": _recent_versions(export)}
        facts |= _facts_from_rows(export)
        text = _text_of(export, facts)
    click.echo(json.dumps(facts, indent=2, default=str) if as_json else text)


def _text_of(export: Export, facts: dict[str, Any]) -> str:
    more = {
        "unseen": [f"{share:.2%} of {name}" for name, share in (facts["unseen"] or {}).items()],
        "text": [_token_line(name, **own) for name, own in (facts["text"] or {}).items()],
    }
    lines = [as_text(export, more)]
    if facts["versions"]:
        lines += ["  latest versions", *(_version_line(**entry) for entry in facts["versions"])]
    return "\n".join(lines)


def _version_line(
    version: int, operation: str, time: str, examples_added: int, partitions: list[PartitionName]
) -> str:
    added = "" if operation == "delete" else f", {examples_added:+,} examples"
    names = "".join(f", partition {shown_name(name)}" for name in partitions)
    return printable(f"    {version}: {operation} at {time}{added}{names}")


def _describe_other_file(uri: str, storage_options: StorageOptions) -> dict[str, Any] | None:
    """For a DL4J file that holds no DataSet."""
    location = Location.parse(uri, storage_options)
    entry = location.stat()
    head = location.read(0, 18) if entry and not entry.is_folder and entry.size else b""
    if starts_array(head):
        array = sparkdata.read_array(uri, storage_options)
        return {"kind": "array", "dtype": array.dtype.name, "shape": list(array.shape)}
    if head.startswith(pack_text("NORMALIZER")):
        with location.open() as file:
            return {"kind": type(sparkdata.NormalizerSerializer.restore(file)).__name__}
    return None


def _facts_from_rows(export: Export) -> dict[str, Any]:
    """None if the shards cannot be read: the log still describes a damaged export."""
    from sparkdata.exports.sampled import token_counts, unseen_shares  # late: it needs pyarrow

    with suppress(FormatError, StorageError):
        return {"unseen": unseen_shares(export), "text": token_counts(export)}
    return {"unseen": None, "text": None}


def _token_line(
    name: str, tokenizer: str, tokens: int, learned: float | None, is_estimate: bool
) -> str:
    share = "" if learned is None else f", {learned:.2%} learned"
    by = f" ({tokenizer})" if tokenizer else ""
    return f"{name}: {'about ' * is_estimate}{tokens:,} tokens{share}{by}"


def _changed_partitions(commit: Commit) -> list[PartitionName]:
    change = commit.partitions
    changed = (share.name for share in commit.shares if share.name)
    return [*changed, *(change.deleted if change else ())]


def _recent_versions(export: Export) -> list[dict[str, Any]]:
    snapshot = snapshot_of(export)
    if not snapshot.has_log:
        return []
    first = max(snapshot.first_version, snapshot.version + 1 - _SHOWN_VERSIONS)
    return [
        {
            "version": commit.version,
            "operation": commit.operation,
            "time": datetime.fromtimestamp(commit.time, UTC).isoformat(timespec="seconds"),
            "examples_added": sum(shard.num_examples for shard in commit.shards),
            "partitions": _changed_partitions(commit),
        }
        for commit in map_requests(
            Log(snapshot.root).read_commit, range(first, snapshot.version + 1)
        )
    ]
