"""`sparkdata delete`, and its conditions."""

import operator
from functools import reduce
from typing import Any

import click

from sparkdata.arguments import did_you_mean
from sparkdata.cli.options import storage_option
from sparkdata.errors import UsageError
from sparkdata.exports.export import Export, encoding_of, open_export, snapshot_of
from sparkdata.exports.summary import counted
from sparkdata.messages import quoted
from sparkdata.storage.location import StorageOptions

_IN_PYTHON = "Use export.delete(where) in Python, on the values that to_dataframe() gives."


@click.command()
@click.argument("uri")
@click.argument("conditions", nargs=-1, required=True, metavar="COLUMN=VALUE...")
@click.option("--dry-run", is_flag=True, help="Only say how many rows would go.")
@storage_option
def delete(
    uri: str, conditions: tuple[str, ...], dry_run: bool, storage_options: StorageOptions
) -> None:
    """Delete the rows that have these values, as one commit. gc then removes the old files.

    A row must match every column, and any one of the values given for a column.

    \b
    Examples:
      sparkdata delete s3://ml/clicks user=u1042 --dry-run
      sparkdata delete s3://ml/clicks user=u1042 user=u77
    """
    from sparkdata.exports.upkeep.deletion import delete_rows  # late, since it needs pyarrow

    values: dict[str, list[str]] = {}
    for condition in conditions:
        name, sign, value = condition.partition("=")
        if not (name and sign):
            raise UsageError(f"Expected COLUMN=VALUE, as in user=u1042, found {quoted(condition)}.")
        values.setdefault(name, []).append(value)
    export = open_export(uri, None, storage_options)
    where = reduce(operator.and_, (_is_any_of(export, *each) for each in values.items()))
    done = delete_rows(snapshot_of(export), where, dry_run)
    what = f"{counted(done.num_examples, 'example')} in {counted(done.num_shards, 'shard')}"
    if done.num_rejected:
        what += f", and the values of {counted(done.num_rejected, 'rejected row')}"
    if dry_run:
        click.echo(f"Would delete {what}.")
    elif done.snapshot.version == export.version:
        click.echo("No row matches, so nothing was deleted.")
    else:
        click.echo(
            f"Deleted {what}. Version {done.snapshot.version} has "
            f"{counted(done.snapshot.num_examples, 'example')}. The old files stay until "
            "`sparkdata gc`."
        )


def _is_any_of(export: Export, name: str, texts: list[str]) -> Any:
    """`name` is an array that one column made, or a column of the source in any array."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from sparkdata.exports.read.columns import ColumnMaker, outputs_by_name
    from sparkdata.exports.upkeep.deletion import hashed_error

    encoding = encoding_of(export, "sparkdata delete")
    arrays = {n: o.columns for n, o in outputs_by_name(export.schema, encoding).items()}
    places = {c.name: (n, at) for n, columns in arrays.items() for at, c in enumerate(columns)}
    places |= {n: (n, 0) for n, columns in arrays.items() if len(columns) == 1}
    if name not in places:
        raise UsageError(
            f"There is no column {quoted(name)}: {export.uri} has "
            f"{', '.join(map(quoted, places))}.{did_you_mean(name, places)}"
        )
    array, at = places[name]
    column, field = arrays[array][at], pc.field(array)
    if "hashed" in (steps := column.cell.lasting_steps):
        raise hashed_error(name)
    if steps:
        raise UsageError(f"Column {quoted(name)} is stored {' and '.join(steps)}. {_IN_PYTHON}")
    if column.shape or column.steps or column.is_multi_hot:
        raise UsageError(f"Column {quoted(name)} has several values in a row. {_IN_PYTHON}")
    kind = ColumnMaker(export.schema, encoding).schema.field(array).type
    if pa.types.is_struct(kind):
        field, kind = pc.field(array, column.name), kind[at].type
    elif pa.types.is_list(kind):
        field, kind = pc.list_element(field, at), kind.value_type
    found = ", ".join(map(quoted, texts))
    try:
        values = pa.array(texts).cast(kind)
    except pa.ArrowException:
        raise UsageError(f"Column {quoted(name)} holds {kind}, but was given {found}.") from None
    pairs = zip(texts, values.to_pylist(), strict=True)
    if pa.types.is_floating(kind) and any(t.isdecimal() and int(t) != v for t, v in pairs):
        raise UsageError(
            f"Column {quoted(name)} holds floats, which cannot tell {found} from the numbers "
            f"beside it. {_IN_PYTHON}"
        )
    return field.isin(values)
