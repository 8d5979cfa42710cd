"""Flags that several commands take."""

import csv
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from sparkdata.cli.config import READERS

F = TypeVar("F", bound=Callable[..., Any])


def key_values(_: Any, __: Any, pairs: Sequence[str]) -> dict[str, Any] | None:
    """KEY=VALUE pairs. true, false, numbers, [...] and {...} are read as JSON."""
    values = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter("expected KEY=VALUE")  # not echoed: it may be a secret
        try:
            values[key] = (
                text if key in ("key", "secret", "token", "password") else json.loads(text)
            )
        except ValueError:
            values[key] = text
    return values or None


def _items(_: Any, __: Any, lists: Sequence[str]) -> list[str] | None:
    return [item.strip() for row in csv.reader(lists) for item in row] or None


def _nulls(_: Any, __: Any, lists: Sequence[str]) -> list[str] | None:
    """An empty list is a choice too: then only an empty cell is null."""
    return _items(None, None, lists) or [] if lists else None


def _columns(_: Any, __: Any, lists: Sequence[str]) -> list[str | int] | None:
    columns: list[str | int] = []
    for item in _items(None, None, lists) or ():
        if span := re.fullmatch(r"(\d+)\.\.(\d+)", item):
            columns += range(int(span[1]), int(span[2]) + 1)
        else:
            columns.append(int(item) if re.fullmatch(r"-?\d+", item) else item)
    return columns or None


def _label(_: Any, __: Any, lists: Sequence[str]) -> Any:
    columns = _columns(None, None, lists)
    return columns[0] if columns and len(columns) == 1 else columns


def _range(_: Any, __: Any, text: str | None) -> tuple[float, float] | None:
    try:
        start, stop = map(float, re.split("[:,]", text)) if text else (None, None)
    except ValueError:
        raise click.BadParameter(f"expected START:STOP, such as 0:0.9, not {text!r}") from None
    return None if start is None or stop is None else (start, stop)


def _all(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _flag(name: str, metavar: str | None, text: str, **more: Any) -> Callable[[F], F]:
    return click.option(*name.split(), metavar=metavar, help=text, **more)


storage_option = _flag(
    "--storage-option storage_options",
    "KEY=VALUE",
    "For fsspec, such as endpoint_url=http://localhost:9000. Repeatable.",
    multiple=True,
    callback=key_values,
)
verbose_option = _flag("--verbose", None, "Show Spark's own log.", is_flag=True)

# Every default is None, so that a flag that is not given leaves the config file's value.
export_options = _all(
    _flag("--config", "FILE", "A TOML file with these settings; flags win."),
    _flag(
        "--label", "COLUMNS", "By name or index; -1 is the last.", multiple=True, callback=_label
    ),
    _flag(
        "--features",
        "COLUMNS",
        "Such as a,b,c or 0..63. Default: all but the label.",
        multiple=True,
        callback=_columns,
    ),
    _flag(
        "--categorical",
        "COLUMNS",
        "Features that hold names; one-hot beside numbers.",
        multiple=True,
        callback=_columns,
    ),
    _flag("--fill", "NUMBER", "Replaces nulls in the other features; may be nan.", type=float),
    _flag("--num-classes", "N", "Labels are the integers 0..N-1.", type=int),
    _flag("--classes", "A,B,C", "Labels are these values.", multiple=True, callback=_items),
    _flag("--regression", None, "Labels are numbers.", is_flag=True, default=None),
    _flag("--one-hot/--no-one-hot", None, "Without: int64 class indices.", default=None),
    _flag("--batch-size", "N", "Examples per file, for DL4J.", type=int),
    _flag("--shard-size", "SIZE", "Bytes per file. Default: 64MB."),
    _flag("--like", "URI", "Reuse that export's columns, classes and vocabularies."),
    _flag("--subset", "START:STOP", "Only rows that hash into this part of 0:1.", callback=_range),
    _flag("--subset-key", "COLUMN", "What is hashed. Default: the row's content."),
    _flag("--subset-seed", "N", "Another split.", type=int),
    _flag("--on-bad-row", None, "Default: fail.", type=click.Choice(["fail", "skip"])),
    _flag("--reader", None, "Default: CSV, JSON or Parquet.", type=click.Choice(list(READERS))),
    _flag(
        "--reader-option reader_options",
        "KEY=VALUE",
        "An argument of that reader. Repeatable.",
        multiple=True,
        callback=key_values,
    ),
    _flag("--header/--no-header", None, "CSV. The dialect is detected by default.", default=None),
    _flag("--delimiter", "CHAR", "CSV: between fields; or the word tab."),
    _flag("--quote", "CHAR", "CSV: around fields; '' for none."),
    _flag("--decimal", "CHAR", "CSV: the decimal mark."),
    _flag("--thousands", "CHAR", "CSV: the mark between thousands."),
    _flag("--day-first/--no-day-first", None, "CSV: in dates such as 01/02/2024.", default=None),
    _flag("--backslash-escapes/--no-backslash-escapes", None, 'CSV: \\" is a quote.', default=None),
    _flag("--encoding", "NAME", "CSV: such as utf-8 or cp1252."),
    _flag("--skip-lines", "N", "CSV: lines to skip at the top of each file.", type=int),
    _flag("--null-values", "A,B", "CSV: what stands for null.", multiple=True, callback=_nulls),
    _flag("--trim/--no-trim", None, "CSV: blanks around text. Default: trim.", default=None),
    _flag(
        "--column-names", "A,B", "CSV: where there is no header.", multiple=True, callback=_items
    ),
    storage_option,
    verbose_option,
)
