"""What is wrong with which values and rows. Words are found only for those that get reported."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from sparkdata.encoding.buffers import is_text, plain, take
from sparkdata.messages import Message, quoted
from sparkdata.model.arrays import NdArray
from sparkdata.model.bad_row import BadRow
from sparkdata.model.notices import Notice


class Problem(NamedTuple):
    positions: NdArray
    reason: Callable[[int], str]  # takes an index into positions
    is_fatal: bool = True  # otherwise the value is kept, and the user is told
    blames_row: bool = True  # see BadRow


Problems: TypeAlias = list[Problem]


def report(
    problems: Problems, positions: NdArray, values: pa.Array, expected: str, remedy: str = ""
) -> None:
    def reason(index: int) -> str:
        found = show(values[int(positions[index])])
        return Message(f"expected {expected}, found {found}.", " " * bool(remedy), remedy)

    if len(positions):
        problems.append(Problem(positions, reason))


def report_lengths(
    problems: Problems,
    is_wrong: NdArray,
    lengths: NdArray,
    expected: str | Callable[[int], str],
    remedy: str = "",
    blames_row: bool = True,
) -> None:
    """`expected` may be a function of the row."""

    def reason(index: int) -> str:
        row = rows[index]
        wanted = expected if isinstance(expected, str) else expected(row)
        return Message(f"expected {wanted}, found {lengths[row]}.", " " * bool(remedy), remedy)

    if len(rows := np.flatnonzero(is_wrong)):
        problems.append(Problem(rows, reason, blames_row=blames_row))


def report_failures(problems: Problems, reasons: Mapping[int, str]) -> None:
    """For values that are checked one by one. `reasons` are by position."""
    if reasons:
        problems.append(Problem(np.array([*reasons]), [*reasons.values()].__getitem__))


def in_lists(
    problems: Problems, offsets: NdArray, unit: str, skipped: NdArray | None = None
) -> Problems:
    """Turns problems of items into problems of the lists that hold them."""

    def lifted(problem: Problem) -> Problem:
        lists = np.searchsorted(offsets, problem.positions, "right") - 1
        if not problem.is_fatal:
            return problem._replace(positions=lists)
        places = problem.positions - offsets[lists] + (0 if skipped is None else skipped[lists])
        return Problem(
            lists, lambda index: Message(f"{unit} {places[index]}: ", problem.reason(index))
        )

    return list(map(lifted, problems))


def show(value: pa.Scalar) -> str:
    if not value.is_valid:
        return "null"
    if pa.types.is_temporal(value.type) and not pa.types.is_duration(value.type):
        return str(value.cast(pa.string()))
    plain = value.as_py()
    text = json.dumps(plain, ensure_ascii=False) if isinstance(plain, str | float) else str(plain)
    return text if len(text) <= 100 else f"{text[:100]}..."


def find_bad_rows(
    table: pa.Table, problems: Mapping[str, Problems], locate: Callable[[int], str]
) -> tuple[NdArray, list[BadRow]]:
    """Which rows are good, and each other row with its first problem, in order."""
    is_good = np.ones(table.num_rows, bool)
    reasons: dict[int, tuple[str, str, bool]] = {}
    for column, found in problems.items():
        for problem in (each for each in found if each.is_fatal):
            rows, firsts = np.unique(problem.positions, return_index=True)
            is_new = is_good[rows]
            is_good[rows] = False
            for row, index in zip(rows[is_new].tolist(), firsts[is_new].tolist(), strict=True):
                reasons[row] = column, problem.reason(index), problem.blames_row
    if not reasons:
        return is_good, []
    rows = np.flatnonzero(~is_good)
    cells = zip(*(_json_values(take(plain(column), rows)) for column in table.columns), strict=True)
    names, bad_rows = table.column_names, []
    for row, held in zip(rows.tolist(), cells, strict=True):
        column, reason, blames_row = reasons[row]
        values = dict(zip(names, held, strict=True))
        bad_rows.append(BadRow(reason, locate(row), column, values, blames_row))
    return is_good, bad_rows


def find_notices(problems: Mapping[str, Problems], locate: Callable[[int], str]) -> list[Notice]:
    def notice(column: str, problem: Problem) -> Notice:
        place = filter(None, [locate(int(problem.positions[0])), f"column {quoted(column)}"])
        return Notice(problem.reason(0), "value", ", ".join(place), len(problem.positions))

    return [notice(name, p) for name, found in problems.items() for p in found if not p.is_fatal]


def _json_values(array: pa.Array) -> list[Any]:
    if is_text(array.type):  # which may be bad for not being UTF-8
        texts = array.cast(pa.large_binary()).to_pylist()
        return [text if text is None else text.decode(errors="replace") for text in texts]
    if pa.types.is_timestamp(array.type) and array.type.tz:
        array = array.cast(pa.timestamp(array.type.unit, "UTC"))
    if pa.types.is_temporal(array.type):  # Python's own types cannot hold them all
        array = array.cast(pa.string())
    return list(map(_json_value, array.to_pylist()))


def _json_value(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, list | tuple):
        return list(map(_json_value, value))
    if isinstance(value, dict):
        return {name: _json_value(item) for name, item in value.items()}
    return f"<{len(value)} bytes>" if isinstance(value, bytes) else str(value)
