"""What a delete does to rejected rows, which hold the source's own values."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdata.encoding.buffers import take
from sparkdata.encoding.cells.canonical import distinct_texts
from sparkdata.encoding.cells.categories import Categories
from sparkdata.encoding.cells.classes import Classes
from sparkdata.encoding.cells.numbers import Numbers
from sparkdata.encoding.cells.problems import Problems
from sparkdata.encoding.cells.strings import Strings
from sparkdata.encoding.columns import Column, Output
from sparkdata.exports.filters import Predicate, evaluate
from sparkdata.exports.read.columns import side_by_side
from sparkdata.model.bad_row import BadRow

_ERASED = "Its reason and values were erased by a delete, which could not tell whose row it is."
_ABSENT = object()


class RejectedFilter:
    """Tests rejected rows as if the columns that `where` names had been stored."""

    def __init__(self, predicate: Predicate) -> None:
        self._where, self._types, named = predicate.where, predicate.columns, predicate.named
        self._outputs = {name: o for name, o in named.items() if o and all(map(_is_one, o.columns))}
        self._can_test = len(self._outputs) == len(named)

    def apply(self, rows: Sequence[BadRow]) -> list[BadRow | None]:
        """None for each that matches. One that cannot be tested keeps only its place."""
        names = [column.name for output in self._outputs.values() for column in output.columns]
        tested = [
            number
            for number, row in enumerate(rows)
            if self._can_test and all(_held(row.row, name) is not _ABSENT for name in names)
        ]
        after: list[BadRow | None] = [replace(row, reason=_ERASED, row=None) for row in rows]
        held = [rows[number].row for number in tested]
        with suppress(pa.ArrowException):  # as from a cast that suits only the good rows
            table = {
                n: _array(o, self._types.field(n).type, held) for n, o in self._outputs.items()
            }
            matches = evaluate(self._where, pa.table(table)).to_pylist() if tested else []
            for number, is_match in zip(tested, matches, strict=True):
                after[number] = None if is_match else rows[number]
        return after


def _is_one(column: Column) -> bool:
    """Whether a row has a single value of it, which JSON keeps."""
    cell = column.cell
    is_known = isinstance(cell, Numbers | Categories | Classes) or cell.array_kind == "text"
    return is_known and not (column.shape or column.steps or column.is_multi_hot)


def _held(row: Any, name: str) -> Any:
    if not isinstance(row, dict):
        return _ABSENT
    outer, _, inner = name.partition(".")
    return row[name] if name in row else _held(row.get(outer), inner)


def _array(output: Output, kind: pa.DataType, rows: Sequence[Mapping[str, Any]]) -> pa.Array:
    """The column that to_dataframe() would give."""
    if pa.types.is_struct(kind):
        pairs = zip(output.columns, kind, strict=True)
        fields = [_values(column, output, field.type, rows) for column, field in pairs]
        return pa.StructArray.from_arrays(fields, fields=list(kind))
    if pa.types.is_list(kind):
        fields = [_values(column, output, kind.value_type, rows) for column in output.columns]
        return side_by_side(pa.concat_arrays(fields), len(fields))
    return _values(output.columns[0], output, kind, rows)


def _values(
    column: Column, output: Output, kind: pa.DataType, rows: Sequence[Mapping[str, Any]]
) -> pa.Array:
    """Null for a value that cannot be read. Text needs no id: a vocabulary may lack it."""
    held, cell = (_held(row, column.name) for row in rows), column.cell
    texts = pa.array([v if isinstance(v, str | None) else json.dumps(v) for v in held], "str")
    if isinstance(cell, Strings):
        return texts
    if isinstance(cell, Categories | Classes) and pa.types.is_string(kind):
        return take(*distinct_texts(texts, cell.as_written)).cast(kind)
    problems: Problems = []
    values, is_bad = cell.encode(texts, output.dtype, problems), np.zeros(len(rows), bool)
    for problem in problems:
        is_bad[problem.positions] |= problem.is_fatal
    if isinstance(cell, Classes):
        return take(pa.array(cell.values, kind), values, is_bad)
    return pa.array(values.ravel().tolist(), kind, mask=is_bad)
