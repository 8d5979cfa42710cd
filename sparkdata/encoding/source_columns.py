"""From what users call a column to where it is in the source."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from sparkdata.arguments import did_you_mean, shown
from sparkdata.encoding.buffers import is_bytes, is_list, map_items, plain, plain_type
from sparkdata.errors import DataError, UsageError
from sparkdata.messages import first_few, printable, quoted
from sparkdata.sources.columnar.metadata import (
    FROM_FOLDERS,
    applied_steps,
    changing_names,
    class_names,
    index_columns,
)

ColumnKey: TypeAlias = str | int
FieldPath: TypeAlias = tuple[str, ...]  # a column, then fields of structs

_QUOTED = re.compile(r"`((?:[^`]|``)+)`(?:\.|$)")
_SHOWN = 20


class SourceColumn(NamedTuple):
    name: str  # finds this column again, also in a source whose structs were flattened
    path: FieldPath
    field: pa.Field


class SourceColumns:
    """As in Spark, case does not matter where only one column can be meant."""

    def __init__(
        self,
        schema: pa.Schema,
        stored_names: Collection[str] = (),
        is_packed: bool = False,
        partition_by: str | None = None,
    ) -> None:
        self.is_packed = is_packed  # then the bare name of a column of lists means a Sequence
        self._stored_names = set(stored_names)  # of an encoding: none stands in for another
        self.names: list[str] = schema.names
        self._fields = dict(zip(self.names, schema, strict=True))
        self.repeated = {name for name, count in Counter(self.names).items() if count > 1}
        self.row_index, self.class_names = index_columns(schema), class_names(schema)
        self.changing, self.applied = set(changing_names(schema)), applied_steps(schema)
        self.partition = None if partition_by is None else self.find(partition_by)
        # -1 is the last column that users see in a file: not pandas' index, nor the days' folders.
        folders = {field.name for field in schema if FROM_FOLDERS in (field.metadata or ())}
        is_by_folder = self.partition and self.partition.name in folders
        self._unseen = self.row_index | folders if is_by_folder else self.row_index

    def find(self, key: ColumnKey) -> SourceColumn:
        if isinstance(key, int):
            names = [n for n in self.names if n not in self._unseen] if key < 0 else self.names
            if not -len(names) <= key < len(names):
                raise UsageError(f"There is no column {key}: the source has {self._listed()}.")
            key = names[key]
        key = self._spelling(key)
        found = _search(key, self._fields)
        if found is None:
            for name in (key[: dot.start()] for dot in re.finditer(r"\.", key)):
                if (outer := _search(name, self._fields)) and is_variant(outer[1].type):
                    raise UsageError(variant_refusal(name, key[len(name) + 1 :]))
            raise UsageError(
                f"There is no column {quoted(key)}: the source has {self._listed()}."
                + did_you_mean(key, _dotted_names(self._fields))
            )
        path, field = found
        if path[0] in self.repeated:
            raise UsageError(
                f"The source has several columns named {quoted(path[0])}. Rename them."
            )
        name = ".".join(path)
        is_unambiguous = name == key or (_search(name, self._fields) or [None])[0] == path
        return SourceColumn(name if is_unambiguous else key, path, field)

    def has(self, name: str) -> bool:
        return _search(self._spelling(name), self._fields) is not None

    def _spelling(self, key: str) -> str:
        if _search(key, self._fields):
            return key
        names = self._by_folded_name.get(key.casefold(), [])
        is_taken = key in self._stored_names and not self._stored_names.isdisjoint(names)
        return names[0] if len(names) == 1 and not is_taken else key

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in _dotted_names(self._fields):
            found.setdefault(name.casefold(), []).append(name)
        return found

    def _listed(self) -> str:
        count = len(self.names)
        return f"{count} column{'s' * (count != 1)} ({first_few(self.names, _SHOWN)})"


def column_key(key: Any) -> ColumnKey:
    if isinstance(key, str):
        return str(key)
    if isinstance(key, Integral) and not isinstance(key, bool):
        return int(key)
    hint = " For several columns, make a list with a spec for each." * isinstance(key, list | tuple)
    raise UsageError(f"Expected a column's name or index, found {shown(key)}.{hint}")


def is_variant(kind: pa.DataType) -> bool:
    """As Spark hands one over, and as Parquet stores it."""
    kinds = {name: field.type for name, field in _children(kind).items() if name != "typed_value"}
    return kinds.keys() == {"metadata", "value"} and all(map(is_bytes, kinds.values()))


def variant_refusal(name: str, field: str = "field") -> str:
    return (
        f"Column {quoted(name)} is a variant, whose fields have no fixed type. Select them in "
        f"Spark first, as with variant_get({printable(name)}, '$.{printable(field)}', 'double')."
    )


def column_at(table: pa.Table, path: FieldPath) -> pa.Array:
    array = plain(table.column(path[0]))
    for name in path[1:]:
        array = field_of(array, name)
    return array


def field_of(array: pa.Array, name: str) -> pa.Array:
    """Null where the struct is, or lacks the field, as in a chunk of JSON that never names it."""
    kind = array.type
    if is_list(kind):
        return map_items(array, lambda items: field_of(items, name))
    if not (pa.types.is_struct(kind) or pa.types.is_null(kind)):
        raise DataError(
            f"Expected a struct with the field {quoted(name)}, found {printable(kind)}."
        )
    index = kind.get_field_index(name) if kind.num_fields else -1
    return pa.nulls(len(array)) if index < 0 else plain(array.flatten()[index])


def _search(key: str, fields: dict[str, pa.Field]) -> tuple[FieldPath, pa.Field] | None:
    """A name as it stands wins over any reading of its dots and backticks."""
    if key in fields:
        return (key,), fields[key]
    cuts = [(key[:at], key[at + 1 :]) for at in reversed(range(len(key) - 1)) if key[at] == "."]
    if ticked := _QUOTED.match(key):
        cuts.append((ticked[1].replace("``", "`"), key[ticked.end() :]))
    for name, rest in cuts:
        if name in fields:
            inner = _search(rest, _children(fields[name].type)) if rest else ((), fields[name])
            if inner:
                return (name, *inner[0]), inner[1]
    return None


def _children(kind: pa.DataType) -> dict[str, pa.Field]:
    """The field of a list of structs is a list, as in Spark."""
    kind = plain_type(kind)
    if is_list(kind):
        inner = _children(kind.value_type)
        return {name: field.with_type(pa.large_list(field.type)) for name, field in inner.items()}
    return {field.name: field for field in kind} if pa.types.is_struct(kind) else {}


def _dotted_names(fields: dict[str, pa.Field]) -> Iterator[str]:
    for name, field in fields.items():
        yield name
        yield from (f"{name}.{inner}" for inner in _dotted_names(_children(field.type)))
