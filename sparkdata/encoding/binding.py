"""Where an encoding's columns, and a subset's key, are in one source."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import get_args

import numpy as np
import pyarrow as pa

from sparkdata.encoding.buffers import (
    is_bytes,
    is_list,
    is_null,
    is_text,
    map_items,
    plain,
    plain_type,
    take,
    text_array,
    to_numpy,
)
from sparkdata.encoding.cells.canonical import UUID
from sparkdata.encoding.cells.classes import Classes
from sparkdata.encoding.cells.images import Images
from sparkdata.encoding.cells.numbers import Numbers
from sparkdata.encoding.cells.parsing import has_numbers
from sparkdata.encoding.cells.sounds import Sounds
from sparkdata.encoding.cells.vectors import is_vector
from sparkdata.encoding.columns import Column, Output, innermost
from sparkdata.encoding.source_columns import (
    FieldPath,
    SourceColumn,
    SourceColumns,
    column_at,
    is_variant,
    variant_refusal,
)
from sparkdata.encoding.subset import Selector
from sparkdata.errors import DataError, UsageError
from sparkdata.messages import Message, Option, column_spec, phrase, printable, quoted
from sparkdata.model.arrays import NdArray
from sparkdata.sources.chunk import NUMBERS, Use, Wanted, column_for
from sparkdata.sources.images.opening import require_pillow
from sparkdata.sources.sounds.decoding import require_soundfile
from sparkdata.sources.table import Facts
from sparkdata.sources.text.cells import IF_LISTS

_USES = get_args(Use)


class Binding:
    """Building one refuses a source that lacks a column, or has it in an unusable type."""

    def __init__(
        self,
        outputs: Iterable[Output],
        source: SourceColumns,
        selector: Selector | None = None,
        facts: Facts | None = None,
    ) -> None:
        self.facts = facts or {}  # for the commit to store
        self._paths: dict[str, FieldPath] = {}
        self.types: dict[str, pa.DataType] = {}
        self._class_names: dict[str, pa.Array] = {}
        self._readers = Counter[str]()  # of each column of the source
        for column in (column for output in outputs for column in output.columns):
            found = source.find(column.name)
            self._readers[found.path[0]] += 1
            _check_not_applied(column, source.applied.get(found.path[0], ()))
            found = check_type(column, found)
            if names := _class_names_for(column, source.class_names.get(found.name, ())):
                self._class_names[column.name] = names
            self._paths[column.name] = found.path
            self.types[column.name] = plain_type(found.field.type)
            if isinstance(column.cell, Images):
                require_pillow()
            elif isinstance(column.cell, Sounds):
                require_soundfile()
        self._selector, self.partition = selector, source.partition
        if self.partition:
            self._readers[self.partition.path[0]] += 1
            _check_names_partitions(self.partition)

    def wanted(
        self,
        columns: Iterable[tuple[Output, Column]],
        with_key: bool = True,
        with_partition: bool = False,
    ) -> Wanted:
        uses: dict[str, set[Use]] = {}
        if self.partition and with_partition:
            uses[self.partition.path[0]] = {"name"}
        for output, column in columns:
            use = _use(column)
            # Integers must stay recognisable where a float64 could hide that they get rounded.
            if use == "number" and output.dtype not in (np.float32, np.float64):
                use = "integer"
            uses.setdefault(self._paths[column.name][0], set()).add(use)
        # A key is read in one way whatever else it is used as, so that no row changes its split.
        for path in self._selector.paths if self._selector and with_key else ():
            if uses.setdefault(path[0], set()).isdisjoint(NUMBERS):
                uses[path[0]].add("value")
        wanted: dict[str, Use | tuple[Use, ...]] = {}
        for name, own in uses.items():
            own -= {"number"} if "integer" in own else set()
            wanted[name] = own.pop() if len(own) == 1 else tuple(sorted(own, key=_USES.index))
        return wanted

    def select_rows(self, table: pa.Table) -> tuple[pa.Table, NdArray | None]:
        """The subset's rows, and where they were."""
        if self._selector is None:
            return table, None
        rows = self._selector.rows_of(table)
        kept = {}
        for name in filter(self._readers.get, table.column_names):
            others = _other_uses(table, name)
            kept[name] = others.pop() if others and self._readers[name] == 1 else name
            kept.update(zip(others, others, strict=True))
        arrays = [take(plain(table[name]), rows) for name in kept.values()]
        return pa.Table.from_arrays(arrays, list(kept)), rows

    def read(self, table: pa.Table, column: Column) -> pa.Array:
        array = _used_as(table, self._paths[column.name], _use(column))
        if not column.accepts(array.type):  # files and JSON records need not agree with the first
            raise DataError(_refusal(column, array.type))
        if column.name in self._class_names and isinstance(column.cell, Classes):
            return map_items(array, partial(_named, self._class_names[column.name]))
        return array

    def read_partition(self, table: pa.Table) -> pa.Array:
        assert self.partition
        return _used_as(table, self.partition.path, "name")

    def read_together(self, table: pa.Table, columns: Sequence[Column]) -> pa.Table | None:
        """None if any is inside a struct."""
        paths = [self._paths[column.name] for column in columns]
        return table.select([path[0] for path in paths]) if max(map(len, paths)) == 1 else None


def check_type(column: Column, found: SourceColumn) -> SourceColumn:
    """Returns the part of it that is to be read."""
    if isinstance(column.cell, Images | Sounds) and _is_file_struct(kind := found.field.type):
        found = found._replace(path=(*found.path, "bytes"), field=kind.field("bytes"))
    if spark_type := (found.field.metadata or {}).get(b"spark_type"):
        raise UsageError(
            f"Column {quoted(found.name)} has type {spark_type.decode()}, ",
            phrase(
                "which has no numeric meaning. Cast it in Spark, or leave it out of {features}."
            ),
        )
    if not column.accepts(found.field.type):
        raise UsageError(_refusal(column, found.field.type))
    return found


def _check_names_partitions(found: SourceColumn) -> None:
    kind = plain_type(found.field.type)
    if pa.types.is_nested(kind) or (is_bytes(kind) and kind != UUID):
        raise UsageError(
            Option("partition_by", found.name),
            f" has type {printable(kind)}, but a partition is named by a text, a number or a date.",
        )


def _used_as(table: pa.Table, path: FieldPath, use: Use) -> pa.Array:
    own = column_for(path[0], use)
    return column_at(table, (own,) if table.schema.get_field_index(own) >= 0 else path)


def _check_not_applied(column: Column, applied: Sequence[str]) -> None:
    if twice := [step for step in column.cell.lasting_steps if step in applied]:
        raise UsageError(
            f"Column {quoted(column.name)} was read back from an export, so it is already "
            f"{' and '.join(twice)}, and would be encoded twice. Use the rows that the export "
            "was made from; or, to copy it as it is, pass sd.read_datasets(spark, export)."
        )


def _use(column: Column) -> Use:
    return "value" if column.steps and column.cell.use == "integer" else column.cell.use


def _is_file_struct(kind: pa.DataType) -> bool:
    """As Hugging Face stores an image or a sound."""
    return pa.types.is_struct(kind) and {field.name for field in kind} == {"bytes", "path"}


def _class_names_for(column: Column, names: Sequence[str]) -> pa.Array | None:
    """Hugging Face stores classes as numbers that have names. Those matter if ours are words."""
    values = (column.cell.values or ()) if isinstance(column.cell, Classes) and names else ()
    are_words = any(isinstance(value, str) and not value.isdecimal() for value in values)
    return text_array(names) if are_words else None


def _named(names: pa.Array, numbers: pa.Array) -> pa.Array:
    """Null for a number that has no name."""
    if not pa.types.is_integer(numbers.type):  # a later file may hold the names themselves
        return numbers
    places = to_numpy(numbers).astype(np.int64)
    return take(names, places, is_null(numbers) | (places < 0) | (places >= len(names)))


def _other_uses(table: pa.Table, name: str) -> list[str]:
    names = (column_for(name, use) for use in _USES if use not in NUMBERS)
    return [each for each in names if table.schema.get_field_index(each) >= 0]


def _refusal(column: Column, kind: pa.DataType) -> str:
    name, kind = column.name, plain_type(kind)
    shown = "vector" if is_vector(kind) else textwrap.shorten(str(kind), 120, placeholder=" ...")
    found = f"Column {quoted(name)} has type {printable(shown)}"
    inner = innermost(kind)
    if expectation := column.cell.expectation(kind):
        return f"{found}, but {expectation}"
    if_lists = IF_LISTS * is_text(kind)
    if column.steps and not is_list(kind):
        if_steps = "If each row is one step, group the rows into lists first."
        return f"{found}, but a sequence must be a list. {if_steps}{if_lists}"
    if column.is_multi_hot:
        return f"{found}, but a multi-hot column must be a list of single values.{if_lists}"
    if has_numbers(kind):
        return f"{found}, but an array must be a list or a vector.{if_lists}"
    if has_numbers(inner) or is_vector(inner):
        if isinstance(column.cell, Numbers) or column.steps:
            each = "step" if column.steps else "row"
            expected = f"shape {list(column.shape)}" if column.shape else "one value"
            return f"{found}, but the encoding has {expected} for each {each}."
        spec = column_spec(f"sd.Sequence(sd.Categorical({quoted(name)}))")
        return phrase(
            "{}, but a category is one value. For a list of them, use {}, or {} for multi-hot.",
            found,
            spec,
            column_spec(f"sd.Categorical({quoted(name)}, one_hot=True)"),
        )
    if pa.types.is_struct(kind) and kind.num_fields > 1 and all(f.name.isdigit() for f in kind):
        return f'{found}. If pandas wrote the file, save it with to_json(orient="records").'
    if is_variant(kind):
        return variant_refusal(name)
    if kind == UUID:
        remedy: str = Message(
            "For UUIDs use ", column_spec(f"sd.Categorical({quoted(name)}) or sd.Text")
        )
    elif pa.types.is_struct(inner) and {"role", "content"} <= {field.name for field in inner}:
        remedy = Message("For chats use ", column_spec(f"sd.Chat({quoted(name)}, tokenizer)"))
    elif pa.types.is_struct(inner) and inner.num_fields and not _is_file_struct(kind):
        remedy = "Name its fields, as in " + quoted(f"{name}.{inner.field(0).name}")
    elif is_bytes(inner) or _is_file_struct(kind):
        spec = column_spec(f"sd.Image({quoted(name)})")
        others = column_spec("sd.Audio"), column_spec("sd.Bytes")
        remedy = phrase("For images use {}, for sound {}, for other bytes {}", spec, *others)
    else:
        remedy = "Select its values as columns of their own"
    return phrase(
        "{}, which has no numeric meaning. {}, or leave it out of {features}.", found, remedy
    )
