"""Compares exports: to share a batch, their arrays must agree, and their ids mean the same."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, TypeAlias

from sparkdata.arguments import shown
from sparkdata.errors import DataError, NotFoundError
from sparkdata.exports.log.log import Log
from sparkdata.exports.log.missing_files import missing_encoding_explained
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.messages import printable, quoted
from sparkdata.model.kinds.sliding import FUTURE, PAST
from sparkdata.model.schema import Schema, by_slot, token_labels, unify
from sparkdata.model.slots import Slot, container_of

Columns: TypeAlias = Mapping[Slot, list[dict[str, Any]]]

# The entries of a stored column that say what a number stands for. Fills and limits may differ.
_IDS = ("vocabulary", "classes", "hash_buckets", "tokenizer")
_MEANINGS = (*_IDS, "log1p", "mean", "std", "time_unit")
_ADVICE = "Export one with like= the other, or select the arrays that they share"
_ALL_LEARNED = (
    "Only one has labels that say which tokens are learned. To learn all of a text, export it "
    "with sd.Tokens(column, tokenizer, loss_on=column)"
)


def common_schema(snapshots: Sequence[Snapshot]) -> Schema:
    """The schema that covers all, or a DataError with the differences."""
    schema = snapshots[0].schema
    for other in snapshots[1:]:
        if (one := _steps(snapshots[0])) != (another := _steps(other)):
            raise DataError(
                f"Cannot mix {one} of {printable(snapshots[0].root)} with {another} of "
                f"{printable(other.root)}. Call windows() on each, with the same past and future."
            )
        schema = unify(schema, other.schema, _refusal(snapshots[0], other))
        if found := list(_array_differences(schema, other.schema)):
            # Another tokenizer also pads otherwise, which is not the cause.
            _refuse(snapshots[0], other, id_differences(snapshots[0], other) + found)
    if snapshots[0].sliding:  # unify() takes an array whose steps have a mask for a ragged one
        arrays = by_slot(schema).items()
        own = (replace(a, kind="dense") if slot in (PAST, FUTURE) else a for slot, a in arrays)
        schema = Schema(own, container_of(schema))
    encoded = {each.head.encoding: each for each in reversed(snapshots) if each.head.encoding}
    if len(encoded) > 1:
        first = next(each for each in snapshots if each.head.encoding)
        columns = _stored_columns(first)
        for other in encoded.values():
            theirs = _stored_columns(other)
            _refuse(first, other, _column_differences(columns, theirs, _MEANINGS))
            _take_longer_vocabularies(columns, theirs)
    return schema


def id_differences(old: Snapshot, new: Snapshot) -> list[str]:
    """Where an overwrite has given ids or classes another meaning."""
    has_ids = any(any(array.cardinalities) for array in old.schema.values())
    if not (has_ids and old.head.encoding and new.head.encoding):
        return []
    try:
        return list(_column_differences(_stored_columns(old), _stored_columns(new), _IDS))
    except NotFoundError:
        return ["gc has removed the encoding to compare with"]


def _steps(snapshot: Snapshot) -> str:
    own = snapshot.sliding
    return f"windows of {own.past:,} + {own.future:,} steps" if own else "rows"


def _refusal(first: Snapshot, other: Snapshot) -> str:
    schemas = first.schema, other.schema
    is_unlabelled = any(all(array.role != "labels" for array in s.values()) for s in schemas)
    advice = _ALL_LEARNED if is_unlabelled and any(map(token_labels, schemas)) else _ADVICE
    return f"Cannot mix {printable(first.root)} with {printable(other.root)}. {advice}:"


def _refuse(first: Snapshot, other: Snapshot, differences: Iterable[str]) -> None:
    if found := list(differences):
        raise DataError("\n  ".join([_refusal(first, other), *found]))


def _array_differences(ours: Schema, theirs: Schema) -> Iterator[str]:
    for name, array in ours.items():
        other, label = theirs[name], printable(name)
        if array.pad_value != other.pad_value and repr(array.pad_value) != repr(other.pad_value):
            yield f"{label}: pad_value {array.pad_value} -> {other.pad_value}"
        if len({array.channel_order, other.channel_order} - {None}) > 1:
            yield f"{label}: {array.channel_order} -> {other.channel_order}"
        # Columns may have other names throughout, as where a file has no header.
        if array.columns != other.columns and set(array.columns) & set(other.columns):
            yield f"{label}: columns {_change(list(array.columns), list(other.columns))}"


def _stored_columns(snapshot: Snapshot) -> Columns:
    assert snapshot.head.encoding
    with missing_encoding_explained(snapshot):
        arrays = Log(snapshot.root).encodings.read(snapshot.head.encoding)["arrays"]
    named: dict[str, Any] = {}
    for column in (c for array in arrays for c in array["columns"] if "shared_as" in c):
        column["vocabulary"] = named.setdefault(column["shared_as"], column.get("vocabulary"))
    columns = {Slot(array["role"], array["name"]): array["columns"] for array in arrays}
    if snapshot.sliding:
        columns |= dict.fromkeys((PAST, FUTURE), columns[snapshot.sliding.slot])
    return {slot: columns[slot] for slot in by_slot(snapshot.schema) if slot in columns}


def _column_differences(ours: Columns, theirs: Columns, keys: Sequence[str]) -> Iterator[str]:
    for slot, column, other in _pairs(ours, theirs):
        for key in keys:
            old, new = _meaning(column, key), _meaning(other, key)
            has_grown = key == "vocabulary" and None not in (old, new) and _are_nested(old, new)
            if old != new and not has_grown:
                yield f"{slot}, column {quoted(column['name'])}: {key} {_change(old, new)}"


def _are_nested(first: list[str | None], second: list[str | None]) -> bool:
    """Whether one vocabulary begins with the other. A forgotten value fits any."""
    is_prefix = first[: len(second)] == second[: len(first)]
    return is_prefix or all(a == b or None in (a, b) for a, b in zip(first, second, strict=False))


def _take_longer_vocabularies(ours: Columns, theirs: Columns) -> None:
    """Two exports may each go on from a third in their own way."""
    for _, column, other in _pairs(ours, theirs):
        if "vocabulary" in column:
            short, long = sorted((column["vocabulary"], other["vocabulary"]), key=len)
            if None in long:  # forgotten
                long = [a or b for a, b in zip_longest(long, short)]
            column["vocabulary"] = long


def _pairs(ours: Columns, theirs: Columns) -> Iterator[tuple[Slot, dict[str, Any], dict[str, Any]]]:
    for slot, columns in ours.items():
        for column, other in zip(columns, theirs.get(slot, ()), strict=False):
            yield slot, column, other


def _meaning(column: Mapping[str, Any], key: str) -> Any:
    value = column.get(key) if key == "vocabulary" else column.get(key) or None
    return list(range(value)) if key == "classes" and isinstance(value, int) else value


def _change(old: Any, new: Any) -> str:
    if not (isinstance(old, list) and isinstance(new, list)):
        return f"{shown(old)} -> {shown(new)}"
    first = next(n for n, (a, b) in enumerate(zip_longest(old, new, fillvalue=...)) if a != b)
    since = f" from entry {first:,} on:" if first > 3 else ""
    skipped = first * bool(since)
    return f"{since} {shown(old[skipped:])} -> {shown(new[skipped:])}".lstrip()
