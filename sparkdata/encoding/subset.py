"""Splits that depend on nothing but the hash of a row's key, which must never change.

Whatever some source might read as the same value gets the same hash, "007" and 7 included: values
that needlessly share a hash only share a split. Null hashes to zero.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkdata.arguments import shown, whole_number
from sparkdata.encoding.buffers import (
    is_bytes,
    is_list,
    is_null,
    is_text,
    matches,
    plain,
    split_lists,
    take,
    text_array,
    to_numpy,
)
from sparkdata.encoding.cells.parsing import has_numbers, parse_numbers
from sparkdata.encoding.cells.vocabulary import hash_texts
from sparkdata.encoding.source_columns import ColumnKey, SourceColumns, column_at, column_key
from sparkdata.errors import UsageError
from sparkdata.messages import first_few, quoted
from sparkdata.model.arrays import NdArray, bounds, joined_ranges, splitmix64
from sparkdata.sources.table import Facts

_WHOLE_IN_FLOAT32 = 2.0**24
_FACT, _DEFAULT_FACT = "subset", "subset_default"
_FEWEST_GROUPS = 32
_SHOWN = 5


@dataclass(frozen=True)
class Subset:
    """The rows whose key hashes into [start, stop), a range within 0 to 1.

    `key` is one column, several, or `...` for all; by default, features and label. Rows with
    the same key and seed always fall together, however the source is stored or partitioned.
    like= and appends take both from their export.
    """

    start: float
    stop: float
    key: ColumnKey | Sequence[ColumnKey] | EllipsisType | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        start, stop = self.start, self.stop
        if not (all(isinstance(end, Real) for end in (start, stop)) and 0 <= start < stop <= 1):
            raise UsageError(
                f"Subset needs 0 <= start < stop <= 1, not {shown(start)} and {shown(stop)}."
            )
        if isinstance(self.key, list | tuple):
            if not self.key:
                raise UsageError(
                    "Subset's key lists no columns. Leave it out to use features and label."
                )
            object.__setattr__(self, "key", tuple(map(column_key, self.key)))
        elif self.key is not None and self.key is not ...:
            object.__setattr__(self, "key", column_key(self.key))
        object.__setattr__(self, "seed", whole_number("seed", self.seed, None))


class Split(NamedTuple):
    """What decides where a row falls. An export stores it, for like= and appends."""

    columns: list[str]
    is_key: bool  # the user named them, so their order counts, and their names do not
    seed: int

    def __str__(self) -> str:
        listed = first_few(self.columns, _SHOWN)
        return f"{'the key' if self.is_key else 'the columns'} {listed} with seed {self.seed}"


def selector_for(
    subset: Subset | None, source: SourceColumns, exported: Sequence[str], stored: Facts | None
) -> "tuple[Selector | None, Facts]":
    """With the facts to store. `stored` are those of the export whose encoding is reused."""
    facts = {_DEFAULT_FACT: "exported"} if stored is None else {}
    if subset is None:
        return None, facts
    known = {**(stored or {}), **facts}
    earlier = Split(**known[_FACT]) if _FACT in known else None
    is_default = subset.key is None and not earlier and _DEFAULT_FACT in known
    if earlier:
        split = _continued(subset, source, earlier)
    elif is_default:
        used = sorted(set(exported))
        steady = [name for name in used if source.find(name).path[0] not in source.changing]
        split = Split(steady or used, False, subset.seed)
    else:  # the earlier releases hashed all columns, and stored nothing
        split = _split_by(... if subset.key is None else subset.key, source, subset.seed)
    return Selector(subset, split, source, is_default), facts | {_FACT: split._asdict()}


def _split_by(key: Any, source: SourceColumns, seed: int) -> Split:
    if key is ...:
        columns = map(source.find, source.names)
        names = [each.name for each in columns if b"spark_type" not in (each.field.metadata or {})]
        return Split(sorted(names), False, seed)
    keys = key if isinstance(key, tuple) else [key]
    return Split([source.find(each).name for each in keys], True, seed)


def _continued(subset: Subset, source: SourceColumns, earlier: Split) -> Split:
    given = earlier._replace(seed=subset.seed or earlier.seed)
    if subset.key is not None:
        given = _split_by(subset.key, source, given.seed)
    if absent := [name for name in earlier.columns if not source.has(name)]:
        if subset.key is not None:
            return given
        raise UsageError(
            f"The export whose encoding is reused was split by {earlier}, but the source has no "
            f"column {quoted(absent[0])}. Add it; or, for other rows, give the Subset a key=."
        )
    respelled = earlier._replace(columns=[source.find(name).name for name in earlier.columns])
    if given not in (earlier, respelled):
        raise UsageError(
            f"The export whose encoding is reused was split by {earlier}, so a split by "
            f"{given} would put rows on both sides. Leave the Subset's key and seed out."
        )
    return earlier


class Selector:
    """A Subset, applied to one source."""

    def __init__(
        self, subset: Subset, split: Split, source: SourceColumns, is_default: bool
    ) -> None:
        self._subset, self._split = subset, split
        columns = list(map(source.find, split.columns))
        self.paths = [column.path for column in columns]
        self._may_lump = is_default and len({path[0] for path in self.paths}) < len(source.names)
        for column in columns:
            if spark_type := (column.field.metadata or {}).get(b"spark_type"):
                raise UsageError(
                    f"The key {quoted(column.name)} has type {spark_type.decode()}, "
                    "which cannot be hashed. Cast it to a string."
                )
            if column.path[0] in source.changing:
                raise UsageError(
                    f"The subset goes by {quoted(column.name)}, which comes of now(), rand() or "
                    "the like. It may differ in each run, and move rows between splits. "
                    "Give the Subset a key= that stays the same, or save the frame and export that."
                )

    def rows_of(self, table: pa.Table) -> NdArray:
        subset, split, size = self._subset, self._split, table.num_rows
        arrays = (column_at(table, path) for path in self.paths)
        if split.is_key:
            hashes = np.zeros(size, np.uint64)
            for array in arrays:
                hashes = splitmix64(hashes) ^ _hash_values(array)
        else:
            hashes = _hash_fields(split.columns, arrays, size)
        if self._may_lump and _are_lumpy(hashes):
            raise UsageError(
                f"The subset goes by {split}, in which so many rows are equal that it would miss "
                "its share by far. Give the Subset a key= that tells rows apart, such as an id, "
                "or key=... for all of the source's columns."
            )
        seed = splitmix64(np.array([split.seed % 2**64], np.uint64))
        positions = (splitmix64(hashes ^ seed) >> np.uint64(11)) / 2.0**53
        return np.flatnonzero((positions >= subset.start) & (positions < subset.stop))


def _are_lumpy(hashes: NdArray) -> bool:
    """Whether they act as a few groups, judged by the chance that two rows are equal."""
    sample = hashes[:: len(hashes) // 1000 + 1]
    counts, size = np.unique(sample, return_counts=True)[1], len(sample)
    return size >= _FEWEST_GROUPS and bool(
        counts @ (counts - 1) * _FEWEST_GROUPS > size * (size - 1)
    )


def _hash_fields(names: list[str], arrays: Iterable[pa.Array], size: int) -> NdArray:
    """Independent of the fields' order, and of fields that are null."""
    total = np.zeros(size, np.uint64)
    for name, array in zip(hash_texts(text_array(names)), arrays, strict=True):
        hashes = _hash_values(plain(array))
        total += splitmix64(hashes ^ name) * (hashes != 0)
    return total


def _hash_values(array: pa.Array) -> NdArray:
    kind = array.type
    if has_numbers(kind):
        return _hash_scalars(array)
    if is_bytes(kind):
        return np.asarray(hash_texts(array) * ~is_null(array))
    if pa.types.is_struct(kind):
        return _hash_fields([field.name for field in kind], array.flatten(), len(array))
    if pa.types.is_map(kind):  # like the struct that it is in JSON
        entries = pa.list_(pa.struct([kind.key_field, kind.item_field]))
        lengths, items = split_lists(array.cast(entries))
        keys, values = map(plain, items.flatten())
        names = hash_texts(keys) if is_text(keys.type) else _hash_values(keys)
        hashes = _hash_values(values)
        return _sums(splitmix64(hashes ^ names) * (hashes != 0), lengths)
    if is_list(kind):
        lengths, items = split_lists(array)
        places = joined_ranges(0, lengths).view(np.uint64)
        return _sums(splitmix64(_hash_values(items) + places), lengths)
    return np.zeros(len(array), np.uint64)


def _sums(hashes: NdArray, lengths: NdArray) -> NdArray:
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes, dtype=np.uint64)])
    return np.diff(running[bounds(lengths)])


def _hash_scalars(array: pa.Array) -> NdArray:
    if is_text(array.type) and to_numpy(pc.match_substring(array, ",")).any():
        array = pc.replace_substring_regex(
            array, r"^\s*([+-]?\d+),(\d+(?:[eE][+-]?\d+)?)\s*$", r"\1.\2"
        )
    parsed = parse_numbers(array)
    words = np.empty(len(array), np.uint64)
    for group in parsed.groups:
        words[group.positions] = _words(group.values)
    if pa.types.is_float32(array.type):
        large = np.flatnonzero(np.abs(parsed.groups[0].values) > _WHOLE_IN_FLOAT32)
        as_written = take(array, large).cast(pa.string()).cast(pa.float64())
        words[large] = _words(to_numpy(as_written))
    hashes = splitmix64(words)
    names = np.concatenate([parsed.invalid, parsed.oversize])
    if is_text(array.type):  # or one in a hundred hex ids, such as "12e45678", would be infinity
        infinite = np.flatnonzero(np.isinf(parsed.groups[0].values))
        names = np.append(names, infinite[matches(take(array, infinite), r"(?s).*\d.*")])
    if len(names):
        hashes[names] = hash_texts(pc.utf8_trim_whitespace(take(array, names).cast(pa.string())))
    hashes[parsed.missing] = 0
    return hashes


def _words(values: NdArray) -> NdArray:
    """A whole number's two's complement, or else the bits of its float64."""
    if values.dtype.kind != "f":
        return values.astype(np.uint64)
    with np.errstate(all="ignore"):
        if values.dtype == np.float64:  # a float32 is written with just the digits that it needs
            values = np.where(np.abs(values) < _WHOLE_IN_FLOAT32, values.astype(np.float32), values)
        values = values.astype(np.float64, copy=False)
        integers = values.astype(np.int64)
        is_whole = (integers == values) & (np.abs(values) < 2.0**63)
    return np.where(is_whole, integers, values.view(np.int64)).view(np.uint64)
