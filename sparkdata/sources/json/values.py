"""Lines of JSON to Arrow: by Arrow's own parser, or value by value where that stumbles."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from sparkdata.sources.text.reading import line_ends

HALF_PAIR = "expected whole characters, found half of a surrogate pair, as of a cut emoji."
_MAX_DEPTH = 16
_ESCAPE = re.compile(rb"(?i)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|\\)")


class Misfit(ValueError):
    """A value is a list, an object or neither, unlike the others of its field."""


def parse_in_bulk(
    data: bytes, schema: pa.Schema, *, refuse_others: bool = False
) -> tuple[pa.Table, Any] | None:
    """Whole lines as rows, and the index of each row's line. None if any needs a closer look."""
    # Arrow reads objects wherever they stand, and "null" as a row; here each must be one line.
    text, ends = np.frombuffer(data, np.uint8), line_ends(data)
    starts = np.append(0, ends[:-1] + 1)
    numbers = np.flatnonzero(starts < ends)
    if not len(schema) or not len(numbers) or (text[starts[numbers]] != ord("{")).any():
        return None
    others = "error" if refuse_others else "ignore"
    try:
        table = arrow_json.read_json(
            pa.BufferReader(data),
            arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            arrow_json.ParseOptions(schema, unexpected_field_behavior=others),
        )
    except pa.ArrowException:
        return None
    return (table, numbers) if len(table) == len(numbers) else None


def without_half_pairs(line: bytes) -> bytes:
    """Replaces each half of a surrogate pair that stands alone, which Arrow cannot hold."""
    return _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], line)


def has_replaced_text(value: Any) -> bool:
    return "\ufffd" in json.dumps(value, ensure_ascii=False)


def parse_object(line: bytes) -> dict[str, Any]:
    try:
        value = json.loads(line.decode())
    except json.JSONDecodeError as error:
        raise ValueError(
            f"expected one JSON object a line, found `{line[:60].decode(errors='ignore')}` "
            f"({error.msg.removesuffix(' at')} at character {error.pos + 1})."
        ) from None
    except RecursionError:
        raise ValueError("expected a JSON object, found one that is nested too deeply.") from None
    if not isinstance(value, dict):
        raise ValueError(f"expected a JSON object, found {json.dumps(value):.60}.")
    return value


def type_of(values: Sequence[Any], depth: int = 0) -> pa.DataType:
    """Text, where scalars disagree or there are none. Fields stand in order of appearance."""
    counts = Counter(type(value) for value in values if value is not None)
    commonest = max(counts, key=counts.__getitem__, default=str)
    if commonest is dict and depth < _MAX_DEPTH:
        fields: dict[str, list[Any]] = {}
        for key, value in (item for each in values if type(each) is dict for item in each.items()):
            fields.setdefault(key, []).append(value)
        return pa.struct([(key, type_of(found, depth + 1)) for key, found in fields.items()])
    if commonest is list and depth < _MAX_DEPTH:
        items = itertools.chain.from_iterable(each for each in values if type(each) is list)
        return pa.list_(type_of(list(items), depth + 1))
    return _scalar_type([value for value in values if type(value) not in (dict, list)])


def has_path(value: Any, path: str) -> bool:
    """Whether it has this key, or these keys with dots between them, also within lists."""
    if type(value) is list:
        return any(has_path(item, path) for item in value)
    return type(value) is dict and any(
        path == key or (path.startswith(f"{key}.") and has_path(item, path[len(key) + 1 :]))
        for key, item in value.items()
    )


def paths_below(key: str, paths: Collection[str]) -> list[str]:
    """The rest of each lower-case path that begins with the key. Empty: the key's whole value."""
    key = key.casefold()
    return [path[len(key) + 1 :] for path in paths if f"{path}.".startswith(f"{key}.")]


def check_shape(value: Any, data_type: pa.DataType, used: Collection[str] = ()) -> None:
    """If only the paths in `used` are, a misfit in any other field is replaced by null."""
    if value is None:
        return
    if pa.types.is_struct(data_type):
        if type(value) is not dict:
            raise Misfit(f"expected an object, found {json.dumps(value):.60}.")
        for field in data_type:
            below = paths_below(field.name, used) if used and all(used) else [""]
            try:
                check_shape(value.get(field.name), field.type, below)
            except Misfit:
                if below:
                    raise
                value[field.name] = None
    elif pa.types.is_list(data_type):
        if type(value) is not list:
            raise Misfit(f"expected a list, found {json.dumps(value):.60}.")
        inner = data_type.value_type
        if pa.types.is_nested(inner) or not {dict, list}.isdisjoint(map(type, value)):
            for item in value:
                check_shape(item, inner, used)
    elif type(value) in (dict, list):
        raise Misfit(f"expected a single value, found {json.dumps(value):.60}.")


def array_of(values: Sequence[Any], data_type: pa.DataType, decimal: str | None) -> pa.Array:
    """In the shape of that type, with scalars of whatever type holds them exactly.

    A number among text is written with the decimal mark of that text.
    """
    if not pa.types.is_nested(data_type):
        if all(value is None for value in values):
            return pa.nulls(len(values), data_type)
        found = data_type if data_type == pa.string() else _scalar_type(values)
        if found == pa.string():
            values = [
                it if it is None or type(it) is str else json.dumps(it).replace(".", decimal or ".")
                for it in values
            ]
        return pa.array(values, found)
    is_null = pa.array([value is None for value in values], pa.bool_())
    if pa.types.is_list(data_type):
        offsets = np.cumsum([0, *(len(value or ()) for value in values)], dtype=np.int32)
        items = array_of(
            [item for value in values for item in value or ()], data_type.value_type, decimal
        )
        return pa.ListArray.from_arrays(offsets, items, mask=is_null)
    if not data_type.num_fields:
        return pa.nulls(len(values), data_type)
    names = [field.name for field in data_type]
    children = [
        array_of([(it or {}).get(f.name) for it in values], f.type, decimal) for f in data_type
    ]
    return pa.StructArray.from_arrays(children, names, mask=is_null)


def _scalar_type(values: Sequence[Any]) -> pa.DataType:
    types = set(map(type, values)) - {type(None)}
    largest = max((abs(value) for value in values if type(value) is int), default=0)
    if types == {bool}:
        return pa.bool_()
    if types == {int} and largest < 2**63:
        return pa.int64()
    # Among fractions, a large integer stays text, so that it is not taken for a rounded one.
    if types and types <= {int, float} and largest <= 2**24:
        return pa.float64()
    return pa.string()
