"""From the specs of one array's columns to its type, its padding and its one-hot columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparkdata.encoding.binding import check_type
from sparkdata.encoding.buffers import is_list, plain_type, to_arrow
from sparkdata.encoding.cells.categories import Categories
from sparkdata.encoding.cells.classes import REGRESSION, Classes
from sparkdata.encoding.cells.numbers import Numbers
from sparkdata.encoding.cells.problems import Problems
from sparkdata.encoding.columns import Column, Output
from sparkdata.encoding.options import ColumnChoice, keys_of
from sparkdata.encoding.planning.checks import check_sizes
from sparkdata.encoding.source_columns import ColumnKey, SourceColumns
from sparkdata.encoding.specs.base import Choice, LabelRules, Pick, Spec
from sparkdata.encoding.specs.numbers import Sequence as SequenceSpec
from sparkdata.encoding.specs.text import Chat, Tokens
from sparkdata.errors import UsageError
from sparkdata.messages import column_spec, named, phrase, quoted
from sparkdata.model.padding import NO_LOSS
from sparkdata.model.slots import Role

_SEPARATE = phrase(
    "Put them into arrays of their own: {}.", column_spec('features={"a": [...], "b": [...]}')
)


def output_of(
    role: Role,
    name: str,
    choices: Sequence[ColumnChoice],
    source: SourceColumns,
    label: LabelRules | None,
) -> Output:
    """One array, from the columns that were chosen for it."""
    if len(choices) > 1 and any(isinstance(c, Tokens | Chat) for c in choices):
        raise UsageError(
            f"Tokenized text cannot share the array {quoted(name)}. To join columns of text, use ",
            column_spec('sd.Tokens(["a", "b"], tokenizer)'),
            ". Or: ",
            _SEPARATE,
        )
    picks = [_pick(choice, key, source, label) for choice in choices for key in keys_of(choice)]
    if len(choices) > 1:
        _check_can_share(picks)
    dtype = _dtype(picks)
    is_float = dtype.kind == "f" and any(isinstance(p.column.cell, Numbers) for p in picks)
    columns = tuple(_with_one_hot(p, is_float) for p in picks)
    output = Output(role, name, dtype, columns)
    if output.is_sequence:
        output = replace(output, pad_value=_pad_value(picks, output, label))
        _check_constant("pad_value", output.pad_value, columns[0], dtype)
    for column in columns:
        if isinstance(column.cell, Numbers):
            _check_constant("fill", column.cell.replacement, column, dtype)
            for bound in column.cell.clip or ():
                _check_constant("clip bound", bound, column, dtype)
    check_sizes(output)
    return output


def _pick(
    choice: ColumnChoice, key: ColumnKey, source: SourceColumns, label: LabelRules | None
) -> Pick:
    found = source.find(key)
    if source.is_packed and isinstance(choice, str | int) and is_list(plain_type(found.field.type)):
        choice = SequenceSpec(choice)
    if label and not label.classes.is_fitted and (names := source.class_names.get(found.name)):
        label = label._replace(classes=replace(label.classes, stated=len(names)))
    chosen = Choice(found.name, found.field, label, key)
    pick = choice._pick(chosen) if isinstance(choice, Spec) else chosen.by_default()
    check_type(pick.column, found)
    return pick


def _check_can_share(picks: Sequence[Pick]) -> None:
    first = picks[0]
    for other in picks[1:]:
        both = f"{quoted(first.column.name)} and {quoted(other.column.name)}"
        cells = first.column.cell, other.column.cell
        if what := cells[0].alone_as or cells[1].alone_as:
            raise UsageError(f"{both} cannot share an array, as one is {what}. ", _SEPARATE)
        if any(isinstance(cell, Classes) for cell in cells):
            raise UsageError(
                phrase("A class label is one column, but {} lists {}. ", named("label"), both),
                phrase(
                    "Pass {} for several numbers, or {} for several class labels.",
                    REGRESSION,
                    column_spec('label={"a": ..., "b": ...}'),
                ),
            )
        if (first.column.steps is None) != (other.column.steps is None):
            raise UsageError(f"{both} cannot share an array: only one is a sequence. ", _SEPARATE)


def _dtype(picks: Sequence[Pick]) -> np.dtype[Any]:
    """Numbers with no stated type are float32, or float64 beside a column that states that."""
    stated = {p.dtype: p.column.name for p in picks if p.dtype}
    floats = [
        p.column.name
        for p in picks
        if isinstance(p.column.cell, Numbers) and not (p.dtype or p.is_integer)
    ]
    if floats and "float64" not in stated:
        stated.setdefault("float32", floats[0])
    if len(stated) > 1:
        types = " and ".join(f"{quoted(name)} is {dtype}" for dtype, name in stated.items())
        raise UsageError(f"An array has one type, but {types}. Give them one dtype. ", _SEPARATE)
    has_one_hot = any(p.column.is_one_hot for p in picks)
    return np.dtype(next(iter(stated), "float32" if has_one_hot else "int64"))


def _with_one_hot(picked: Pick, beside_floats: bool) -> Column:
    column = picked.column
    if isinstance(column.cell, Categories) and picked.one_hot is None:
        return replace(column, cell=replace(column.cell, one_hot=beside_floats))
    return column


def _pad_value(picks: Sequence[Pick], output: Output, label: LabelRules | None) -> float:
    default: float = 0
    if label and label.pad_value is not None:
        default = label.pad_value
    elif label and output.dtype.kind in "iu" and not any(c.is_one_hot for c in output.columns):
        default = NO_LOSS
    values = {default if p.pad_value is None else p.pad_value: p.column.name for p in picks}
    if len(values) > 1:
        names = " and ".join(map(quoted, values.values()))
        raise UsageError(f"{names} share an array, so they need the same pad_value.")
    if picks[0].pad_value is None and default < 0 and output.dtype.kind == "u":
        raise UsageError(
            f"The label {quoted(picks[0].column.name)} is {output.dtype}, which cannot hold "
            f"{NO_LOSS}, the padding that losses ignore. Pass ",
            column_spec('dtype="int32"'),
            ", or a pad_value if your loss goes by the mask.",
        )
    return next(iter(values))


def _check_constant(name: str, value: float | None, column: Column, dtype: np.dtype[Any]) -> None:
    if value is None:
        return
    problems: Problems = []
    given = np.array([value])
    given = given.astype(np.float64) if dtype.kind == "f" or given.dtype == object else given
    Numbers(fill=0 if dtype.kind == "f" else None).encode(to_arrow(given), dtype, problems)
    if problems:
        raise UsageError(f"{quoted(column.name)} is {dtype}, which cannot hold the {name} {value}.")
