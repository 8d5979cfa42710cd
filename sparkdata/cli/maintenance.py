"""The commands that look after an export: verify, gc, compact and delete-partitions."""

import re

import click

from sparkdata.arguments import byte_size
from sparkdata.cli.options import parsed_by, storage_option
from sparkdata.exports.export import open_export, open_snapshot, snapshot_of
from sparkdata.exports.summary import counted, format_size
from sparkdata.exports.upkeep import compaction
from sparkdata.exports.upkeep import gc as collection
from sparkdata.messages import printable
from sparkdata.progress import progress
from sparkdata.storage.location import Location, StorageOptions

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smhd]?)", text)
    if not match:
        raise ValueError(f"expected a time such as 90s, 30m, 24h or 7d, not {text!r}")
    return float(match[1]) * _SECONDS[match[2]]


@click.command()
@click.argument("uri")
@storage_option
def verify(uri: str, storage_options: StorageOptions) -> None:
    """Check every byte against its checksum, and name each damaged or missing file.

    \b
    Example:
      sparkdata verify s3://ml/clicks
    """
    export = open_export(uri, None, storage_options)
    export.verify()
    verdict = "intact" if snapshot_of(export).has_log else "readable (DL4J writes no checksums)"
    examples, shards = counted(export.num_examples, "example"), counted(len(export.shards), "shard")
    click.echo(f"OK: {examples} in {shards}, {verdict}.")


@click.command()
@click.argument("uri")
@click.option("--dry-run", is_flag=True, help="Only list what would go.")
@click.option(
    "--older-than",
    metavar="TIME",
    default=str(collection.DEFAULT_OLDER_THAN),
    callback=parsed_by(_seconds),
    help="Spare jobs and retired shards active since. Default: 24h; 0 if nothing is running.",
)
@click.option("--remove-unclaimed", is_flag=True, help="Also the files of commits that were lost.")
@storage_option
def gc(
    uri: str,
    dry_run: bool,
    older_than: float,
    remove_unclaimed: bool,
    storage_options: StorageOptions,
) -> None:
    """Remove what crashed jobs left behind, and retired shards. Only sparkdata's own files go.

    \b
    Examples:
      sparkdata gc out/live --dry-run
      sparkdata gc out/live --older-than 2h
    """
    root = Location.parse(uri, storage_options)
    report = collection.gc(root, older_than, dry_run, remove_unclaimed)
    remove, retire = ("Would remove", "Would retire") if dry_run else ("Removed", "Retired")
    for verb, entries in ((remove, report.removed), (retire, report.retired)):
        for entry in entries:
            click.echo(f"{verb} {printable(entry.location)}")
    size = format_size(report.removed_bytes)
    click.echo(f"{remove} {counted(len(report.removed), 'file')} ({size}).")
    for count, noun in ((report.active_jobs, "job"), (report.lately_retired, "retired shard")):
        if count:
            click.echo(f"Spared {counted(count, noun)}, in use lately: see --older-than.")
    if report.unclaimed:
        click.echo(
            f"Spared {counted(len(report.unclaimed), 'file')} that no commit or job accounts for, "
            f"such as {report.unclaimed[0].location.name}: the log seems to have lost a commit. "
            "Restore it, or give up those rows with --remove-unclaimed."
        )


@click.command()
@click.argument("uri")
@click.option("--shard-size", default="64MB", show_default=True, metavar="SIZE")
@storage_option
def compact(uri: str, shard_size: str, storage_options: StorageOptions) -> None:
    """Join small shards into large ones, as one commit. Streams and readers may keep running.

    \b
    Example:
      sparkdata compact out/live
    """
    root, size = Location.parse(uri, storage_options), byte_size("--shard-size", shard_size)
    with progress("Compacting", compaction.compactable_bytes(open_snapshot(root), size)) as bar:
        report = compaction.compact(root, size, bar.advance)
    if report.shards_before == report.shards_after:
        click.echo("There is nothing to compact.")
    else:
        click.echo(
            f"Version {report.version} has {counted(report.shards_after, 'shard')} in place of "
            f"{report.shards_before:,}. The old ones stay readable until `sparkdata gc`."
        )


@click.command("delete-partitions")
@click.argument("uri")
@click.argument("names", nargs=-1, required=True)
@storage_option
def delete_partitions(uri: str, names: tuple[str, ...], storage_options: StorageOptions) -> None:
    """Delete partitions, as one commit. Running readers keep their version until gc.

    \b
    Example:
      sparkdata delete-partitions s3://ml/clicks 2026-01-01 2026-01-02
    """
    export = open_export(uri, None, storage_options).delete_partitions(names)
    click.echo(
        f"Deleted {counted(len(set(names)), 'partition')}. Version {export.version} has "
        f"{counted(export.num_examples, 'example')}. `sparkdata gc` frees the space."
    )
