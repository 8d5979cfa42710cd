"""The commands that write: export and stream."""

from typing import Any

import click

import sparkdata
from sparkdata.cli.config import required, resolve_settings
from sparkdata.cli.options import export_flags, key_values, repeatable
from sparkdata.errors import NotFoundError
from sparkdata.exporting.keywords import ExportKeywords, StreamKeywords
from sparkdata.exports.summary import as_text
from sparkdata.spark.runtime.presence import command_session


@click.command()
@click.argument("input", required=False)
@click.argument("output", required=False)
@export_flags(ExportKeywords)
def export(**flags: Any) -> None:
    """Export files (a path, folder or glob) to shards in the folder OUTPUT.

    \b
    Examples:
      sparkdata export iris.csv out/iris --label species
      sparkdata export penguins.csv out/birds --label species --categorical island --fill 0
      sparkdata export photos/ out/pets --reader image --reader-option short_side=256
      sparkdata export chats.jsonl out/sft --chat messages --tokenizer ./model --pack 2048
      sparkdata export 's3://logs/2026-*' s3://ml/clicks --config conf/clicks.toml
      spark-submit --master yarn jobs/export.py hdfs:///in hdfs:///out --label -1
    """
    settings = resolve_settings(flags)
    source, output = required(settings, "input"), required(settings, "output")
    with command_session(settings.pop("verbose", False)):
        click.echo(as_text(sparkdata.export(source, output, **settings)))


@click.command()
@click.argument("input", required=False)
@click.argument("output", required=False)
@click.option("--checkpoint", metavar="URI", help="Spark's. Default: inside OUTPUT/_sparkdata/.")
@click.option("--interval", type=click.FloatRange(0), metavar="SECONDS", help="Default: 10.")
@click.option("--once", is_flag=True, default=None, help="Export what is there now, then stop.")
@click.option("--format", metavar="NAME", help="A Spark source, in place of watching a folder.")
@click.option("--schema", metavar="DDL", help="For that source, if it needs one.")
@click.option(
    "--option",
    "options",
    metavar="KEY=VALUE",
    help="For Spark's source, such as maxFilesPerTrigger=100. Repeatable.",
    **repeatable(key_values),
)
@export_flags(StreamKeywords)
def stream(**flags: Any) -> None:
    """Watch the folder INPUT, and append each new file to OUTPUT exactly once.

    Move files in whole. With --format, INPUT is that source's path, or - if it has none.

    \b
    Examples:
      sparkdata stream incoming/ out/live --label y --num-classes 3 --on-bad-row skip
      sparkdata stream - out/live --format kafka --option subscribe=rows \\
        --option kafka.bootstrap.servers=broker:9092 --reader csv --like out/train
    """
    from sparkdata.spark.streaming.query import run_stream

    settings = resolve_settings(flags)
    path, output = required(settings, "input"), required(settings, "output")
    with command_session(settings.pop("verbose", False)):
        run_stream(None if path == "-" else path, output, **settings)
    try:
        click.echo(as_text(sparkdata.open_export(output, None, settings.get("storage_options"))))
    except NotFoundError:
        click.echo("There were no rows to export.")
