"""Spark turns every option into text with str(). This turns it back, and runs none of it."""

import ast
import inspect
import math
import os
import re
from collections.abc import Mapping
from dataclasses import is_dataclass
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from sparkdata.arguments import did_you_mean
from sparkdata.encoding import options, subset
from sparkdata.encoding.specs import categorical, media, numbers
from sparkdata.encoding.specs import text as text_specs
from sparkdata.errors import UsageError
from sparkdata.exporting.keywords import declared, with_defaults
from sparkdata.exporting.short_forms import (
    column_or_columns,
    listed_columns,
    listed_items,
    pack_arguments,
    subset_arguments,
)
from sparkdata.messages import quoted

_SPARKS_OWN = {"path", "checkpointlocation", "queryname"}
_WORDS = {
    "true": True,
    "false": False,
    "null": None,
    "nan": math.nan,
    "inf": math.inf,
    "Ellipsis": ...,
}
_CLASSES = {
    name: kind
    for module in (options, subset, categorical, media, numbers, text_specs)
    for name, kind in inspect.getmembers(module, is_dataclass)
    if kind.__module__ == module.__name__
} | {"range": range}
_IS_PYTHON = re.compile(rf"\s*([\[{{(]|(sd\.)?({'|'.join(_CLASSES)})\()")
_IS_COMPLETE = re.compile(r"[\w+.-]+:|~")


def read_options(texts: Mapping[str, str], folder: str, keywords: type) -> tuple[str, Any]:
    """The URI and all of the keywords. A relative path begins in `folder`."""
    hints = {name: hint for name, (hint, _) in declared(keywords).items()}
    if not texts.get("path"):
        raise UsageError('format("sparkdata") needs one URI, in save(), start() or load().')
    given = {}
    for name in texts.keys() - _SPARKS_OWN:
        if name not in hints:
            known = did_you_mean(name, hints) or f" There are: {', '.join(hints)}."
            raise UsageError(f'format("sparkdata") has no option {quoted(name)}.{known}')
        try:
            given[name] = _value(name, hints[name], texts[name])
        except UsageError:
            raise
        except (SyntaxError, LookupError, TypeError, ValueError):  # not shown: it may be a secret
            raise UsageError(
                f'The option "{name}" cannot be read. Pass the value that sd.export() takes, or '
                "write it as in Python or JSON."
            ) from None
    if like := given.get("like"):
        if like.startswith("Export("):
            raise UsageError('The option "like" takes a URI: pass export.uri.')
        given["like"] = _from(folder, like)
    return _from(folder, texts["path"]), with_defaults(keywords, given, "")


def _from(folder: str, uri: str) -> str:
    return uri if _IS_COMPLETE.match(uri) else os.path.join(folder, uri)


def _value(name: str, hint: Any, text: str) -> Any:
    if _takes_text(hint):
        return text
    if not _IS_PYTHON.match(text):
        if hint is Any:
            return column_or_columns([text])
        if name == "extras":
            return {str(column): column for column in listed_columns([text])}
        if name == "classes":
            return listed_items([text])
        if name == "pack":
            return text_specs.Pack(**pack_arguments(text))
        if name == "subset":
            return subset.Subset(**subset_arguments(text))
    return _evaluated(ast.parse(text.strip(), mode="eval").body)


def _takes_text(hint: Any) -> bool:
    if get_origin(hint) in (Union, UnionType):
        return any(map(_takes_text, get_args(hint)))
    return hint is str or get_origin(hint) is Literal


def _evaluated(node: ast.expr) -> Any:
    match node:
        case ast.Name(word):
            return _WORDS[word]
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluated(operand)
        case ast.List(items):
            return list(map(_evaluated, items))
        case ast.Tuple(items):
            return tuple(map(_evaluated, items))
        case ast.Dict(keys, values):
            return {_evaluated(k): _evaluated(v) for k, v in zip(keys, values, strict=True) if k}
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments, named):
            kind: Any = _CLASSES[name]
            by_name = {str(each.arg): _evaluated(each.value) for each in named}
            return kind(*map(_evaluated, arguments), **by_name)
    return ast.literal_eval(node)
