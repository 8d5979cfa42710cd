"""Flags that several commands take."""

import json
import re
from collections.abc import Callable, Sequence
from functools import reduce
from types import NoneType
from typing import Any, TypeVar, get_args

import click

from sparkdata.cli.config import READERS
from sparkdata.exporting.keywords import StorageKeywords, declared
from sparkdata.exporting.short_forms import (
    column_or_columns,
    listed_columns,
    listed_items,
    name_or_index,
    pack_arguments,
    subset_arguments,
)

F = TypeVar("F", bound=Callable[..., Any])


def parsed_by(parse: Callable[[Any], Any], may_be_empty: bool = False) -> Callable[..., Any]:
    """A callback for click. It gives None for a flag that is absent, or that lists nothing."""

    def callback(_: Any, __: Any, given: Any) -> Any:
        try:
            value = None if given in (None, ()) else parse(given)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None
        return None if value in ([], {}) and not may_be_empty else value

    return callback


def repeatable(parse: Callable[[Sequence[str]], Any], may_be_empty: bool = False) -> dict[str, Any]:
    return {"multiple": True, "callback": parsed_by(parse, may_be_empty)}


def key_values(pairs: Sequence[str]) -> dict[str, Any]:
    """KEY=VALUE pairs. true, false, numbers, [...] and {...} are read as JSON."""
    values = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise ValueError("expected KEY=VALUE")  # not echoed: it may be a secret
        try:
            values[key] = (
                text if key in ("key", "secret", "token", "password") else json.loads(text)
            )
        except ValueError:
            values[key] = text
    return values


def _extras(lists: Sequence[str]) -> dict[str, Any]:
    """Each is [NAME=]COLUMN[:TYPE], and becomes what a config file would hold."""
    extras = {}
    for item in listed_items(lists):
        parts = re.fullmatch(r"(?s)(?:([^=]+)=)?(.*?)(?::(text|bytes)|:(u?int\d+|float\d+))?", item)
        assert parts
        name, column, kind, dtype = parts.groups()
        spec = {"column": name_or_index(column)}
        if (name := name or column) in extras:
            raise ValueError(f"the name {name!r} is given twice")
        extras[name] = spec | ({"type": kind} if kind else {"dtype": dtype})
    return extras


def _fill(text: str) -> float | str:
    try:
        return text if text in ("mean", "median") else float(text)
    except ValueError:
        raise ValueError(f"expected a number, mean or median, not {text!r}") from None


def _flag(name: str, metavar: str | None, text: str, **more: Any) -> Callable[[F], F]:
    """The default is None, so that a flag that is not given leaves the config file's value."""
    return click.option(*name.split(), metavar=metavar, help=text, default=None, **more)


def _declared_flag(name: str, keywords: type) -> Callable[[F], F]:
    hint, keyword = declared(keywords)[name]
    flag = f"--{name.replace('_', '-')}"
    kinds = [kind for kind in get_args(hint) or [hint] if kind is not NoneType]
    syntax: dict[str, Any] = {}
    if name in _OWN_SYNTAX:
        syntax = _OWN_SYNTAX[name]
    elif kinds == [bool]:
        flag += f"/--no-{flag[2:]}" * (keyword.default is not False)
        syntax = {"is_flag": True}
    elif kinds == [int]:
        syntax = {"type": int}
    elif choices := _choices(hint):
        syntax = {"type": click.Choice(choices)}
    flag = "--storage-option" if name == "storage_options" else flag  # each gives one
    return _flag(f"{flag} {name}", keyword.metavar, keyword.help, **syntax)


def _choices(hint: Any) -> list[str]:
    """The words of a Literal, also within a union."""
    return (
        [hint] if isinstance(hint, str) else [c for part in get_args(hint) for c in _choices(part)]
    )


def export_flags(keywords: type) -> Callable[[F], F]:
    """A flag for each of these keywords, followed by those that only the shell needs."""
    names = list(declared(keywords))
    flags = []
    for name in dict.fromkeys(["mode", "config", "label", *names]):
        flags += [_declared_flag(name, keywords)] if name in names else []
        flags += _SHELL_ONLY.get(name, [])
    return lambda command: reduce(lambda f, flag: flag(f), [verbose_option, *flags[::-1]], command)


_ITEMS, _COLUMNS = repeatable(listed_items), repeatable(listed_columns)
_ONE_OR_MORE = repeatable(column_or_columns)
_NULLS = repeatable(listed_items, may_be_empty=True)  # then only an empty cell is null
# For keywords whose type does not say how to read them from a shell.
_OWN_SYNTAX: dict[str, dict[str, Any]] = {
    "features": _COLUMNS,
    "label": _ONE_OR_MORE,
    "extras": repeatable(_extras),
    "classes": _ITEMS,
    "pack": {"callback": parsed_by(pack_arguments)},
    "subset": {"callback": parsed_by(subset_arguments)},
    "reader": {"type": click.Choice(list(READERS))},
    "storage_options": repeatable(key_values),
}
_READER_FLAGS = [
    _flag(
        "--reader-option reader_options",
        "KEY=VALUE",
        "An argument of that reader. Repeatable.",
        **repeatable(key_values),
    ),
    _flag("--header/--no-header", None, "CSV. The dialect is detected by default."),
    _flag("--delimiter", "TEXT", "CSV: between fields; tab; or ' ' for any blanks."),
    _flag("--quote", "CHAR", "CSV: around fields; '' for none."),
    _flag("--decimal", "CHAR", "CSV: the decimal mark."),
    _flag("--thousands", "CHAR", "CSV: the mark between thousands."),
    _flag("--day-first/--no-day-first", None, "CSV: in dates such as 01/02/2024."),
    _flag("--backslash-escapes/--no-backslash-escapes", None, 'CSV: \\" is a quote.'),
    _flag("--multiline/--no-multiline", None, "CSV: quoted lines may look like rows."),
    _flag("--encoding", "NAME", "CSV: such as utf-8 or cp1252."),
    _flag("--skip-lines", "N", "CSV: lines to skip at the top of each file.", type=int),
    _flag("--null-values", "A,B", "CSV: what stands for null.", **_NULLS),
    _flag("--trim/--no-trim", None, "CSV: blanks around text. Default: trim."),
    _flag("--column-names", "A,B", "CSV: where there is no header.", **_ITEMS),
]
_SHELL_ONLY: dict[str, list[Callable[[Any], Any]]] = {
    "config": [_flag("--config", "FILE", "A TOML file with these settings; flags win.")],
    "features": [
        _flag(
            "--categorical",
            "COLUMNS",
            "Features that hold names; one-hot beside numbers.",
            **_COLUMNS,
        ),
        _flag(
            "--fill",
            "NUMBER",
            "Replaces nulls in the other features; may be nan, mean or median.",
            callback=parsed_by(_fill),
        ),
        _flag("--tokens", "COLUMNS", "Text to tokenize and join.", **_ONE_OR_MORE),
        _flag("--chat", "COLUMNS", "Chats; each is an array.", **_ONE_OR_MORE),
        _flag("--tokenizer", "NAME", "For those: a name on the Hub, or a folder."),
        _flag("--loss-on", "COLUMNS", "Of --tokens. Default: all.", **_ONE_OR_MORE),
        _flag("--max-length", "N", "More tokens make a bad row.", type=int),
    ],
    "subset": [
        _flag("--subset-key", "COLUMN", "What is hashed. ... for all. Default: features, label."),
        _flag("--subset-seed", "N", "Another split.", type=int),
    ],
    "reader": _READER_FLAGS,
}
storage_option = _declared_flag("storage_options", StorageKeywords)
verbose_option = click.option("--verbose", is_flag=True, help="Show Spark's own log.")
