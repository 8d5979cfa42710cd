"""Columns that are spelled in folder names, as in year=2024/month=5/part-0.parquet."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote, unquote

import pyarrow as pa

from sparkdata.errors import DataError
from sparkdata.messages import printable
from sparkdata.sources.chunk import Chunk, Wanted
from sparkdata.sources.columnar.metadata import FROM_FOLDERS
from sparkdata.sources.files import Part
from sparkdata.sources.pieces import Cuts
from sparkdata.sources.table import Facts, FileTable, TaskMap

_NULL = "__HIVE_DEFAULT_PARTITION__"
_LOCAL_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:[\d.]+)?")


def with_partition_columns(table: FileTable) -> FileTable:
    """A column that the files hold themselves is read from them."""
    examples = {file.folders: file for file in table.files}
    found = {folders: _values(folders) for folders in examples}
    keys = dict.fromkeys(key for values in found.values() for key in values)
    texts = {}
    for key in (key for key in keys if key not in table.info.schema.names):
        if lacking := [examples[at] for at, values in found.items() if key not in values]:
            raise DataError(
                f'{lacking[0]}: expected a folder "{printable(key)}=..." above it, as '
                "other files have. Move the file, or choose the files with a glob."
            )
        texts[key] = [values[key] for values in found.values()]
    return _InferredTable(table, texts) if texts else table


class PartitionedTable(FileTable):
    def __init__(self, inner: FileTable, fields: Sequence[pa.Field]) -> None:
        self._inner, self._types = inner, {field.name: field.type for field in fields}
        fields = [field.with_metadata({FROM_FOLDERS: ""}) for field in fields]
        schema = pa.schema([*inner.info.schema, *fields], inner.info.schema.metadata)
        line = f"From folder names: {printable(', '.join(self._types))}"
        self.info = replace(inner.info, schema=schema, description=[*inner.info.description, line])
        self.files, self.cost_per_byte = inner.files, inner.cost_per_byte

    def adopt(self, stored: Facts) -> None:
        self._inner.adopt(stored)
        inner, schema = self._inner.info, self.info.schema
        left = {*inner.schema.names, *self._types}
        schema = pa.schema([field for field in schema if field.name in left], schema.metadata)
        self.info = replace(self.info, schema=schema, facts=inner.facts, notices=inner.notices)

    def take_all_columns(self) -> None:
        self._inner.take_all_columns()

    def cut(self, cuts: Cuts, run: TaskMap) -> list[list[Part]]:
        return self._inner.cut(cuts, run)

    def parse(self, piece: Sequence[Part], wanted: Wanted) -> Iterator[Chunk]:
        stored = {name: use for name, use in wanted.items() if name not in self._types}
        for folders, neighbours in itertools.groupby(piece, lambda part: part.file.folders):
            scalars = {
                key: pa.scalar(value, pa.string()).cast(self._types[key])
                for key, value in _values(folders).items()
                if key in wanted and key in self._types
            }
            for chunk in self._inner.parse(list(neighbours), stored):
                table = chunk.table
                for key, scalar in scalars.items():
                    table = table.append_column(key, pa.repeat(scalar, len(chunk.table)))
                yield replace(chunk, table=table)


class _InferredTable(PartitionedTable):
    """A column has a type only if that changes no value's text. Numbers can be read from text."""

    def __init__(self, inner: FileTable, texts: Mapping[str, list[str | None]]) -> None:
        self._inferred = {key: _type_of(values) for key, values in texts.items()}
        fields = [
            pa.field(key, kind if _keeps_texts(kind, texts[key]) else pa.string())
            for key, kind in self._inferred.items()
        ]
        super().__init__(inner, fields)
        times = [key for key in texts if any(_LOCAL_TIME.fullmatch(it or "") for it in texts[key])]
        self.info = replace(self.info, local_times=times)

    def infer_types(self, is_typed: Callable[[str], bool]) -> None:
        schema = self.info.schema
        for key in filter(is_typed, self._inferred):
            self._types[key] = self._inferred[key]
            field = schema.field(key).with_type(self._types[key])
            schema = schema.set(schema.get_field_index(key), field)
        self.info = replace(self.info, schema=schema)


def folders_for(values: Mapping[str, str | None]) -> tuple[str, ...]:
    """For a file whose values are known from elsewhere than its path."""
    return tuple(
        f"{quote(key)}={_NULL if value is None else quote(value)}" for key, value in values.items()
    )


def _values(folders: Sequence[str]) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {unquote(key): None if value == _NULL else unquote(value) for key, value in pairs}


def _keeps_texts(kind: pa.DataType, texts: list[str | None]) -> bool:
    written = pa.array(texts, pa.string())
    return bool(kind != pa.float64() and written.cast(kind).cast(pa.string()).equals(written))


def _type_of(texts: Sequence[str | None]) -> pa.DataType:
    """As Spark infers it. Whole numbers beyond int64 stay text: a float would merge them."""
    has_fractions = not all((text or "0").lstrip("+-").isdigit() for text in texts)
    for kind in (pa.int64(), *[pa.float64()] * has_fractions, pa.date32()):
        with suppress(pa.ArrowInvalid):
            pa.array(texts, pa.string()).cast(kind)
            return kind
    return pa.string()
