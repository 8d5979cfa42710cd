"""The spec of names and ids."""

from collections.abc import Iterable, Mapping, Set, Sized
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdata.arguments import optional_flag, refusal, shown, whole_number
from sparkdata.encoding.buffers import is_list, is_null, is_text, plain, plain_type, take
from sparkdata.encoding.cells.canonical import UUID, distinct_texts
from sparkdata.encoding.cells.categories import Categories
from sparkdata.encoding.cells.classes import Classes
from sparkdata.encoding.cells.vocabulary import TextIndex
from sparkdata.encoding.columns import Column, innermost
from sparkdata.encoding.source_columns import ColumnKey
from sparkdata.encoding.specs.base import Choice, Pick, Spec, optional_size, set_fields
from sparkdata.errors import UsageError


@dataclass(frozen=True)
class Categorical(Spec):
    """A column of names or ids. Null is id 0.

    With a vocabulary, 1 is any value outside it and the rest count from 2, most frequent first.
    Specs that give `vocabulary` the same name share one. A list is the vocabulary itself.
    With `hash_buckets`, values share the ids from 1 to hash_buckets - 1.
    By default ids are one-hot beside float columns, and indices otherwise. A column of lists with
    `one_hot=True` is multi-hot.
    """

    column: ColumnKey
    _: KW_ONLY
    min_count: int = 1
    max_size: int | None = None
    hash_buckets: int | None = None
    one_hot: bool | None = None
    vocabulary: str | Iterable[Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        set_fields(
            self,
            min_count=whole_number("min_count", self.min_count),
            max_size=optional_size("max_size", self.max_size, 1),
            hash_buckets=optional_size("hash_buckets", self.hash_buckets, 2),
            one_hot=optional_flag("one_hot", self.one_hot),
        )
        if self.hash_buckets and (self.min_count > 1 or self.max_size):
            raise UsageError("hash_buckets needs no vocabulary: leave out min_count and max_size.")
        if self.hash_buckets and self.vocabulary is not None:
            raise UsageError("hash_buckets needs no vocabulary: leave out one of the two.")
        if self.vocabulary is not None and not (
            isinstance(self.vocabulary, str) and self.vocabulary
        ):
            set_fields(self, vocabulary=_given_values(self.vocabulary))
            if self.min_count > 1 or self.max_size:
                raise UsageError(
                    "A given vocabulary is not fitted: leave out min_count and max_size."
                )

    def _pick(self, choice: Choice) -> Pick:
        is_multi_hot = bool(self.one_hot and not choice.steps and is_list(plain_type(choice.type)))
        column = Column(choice.name, self._cell(choice), (), choice.steps, is_multi_hot)
        return Pick(column, one_hot=self.one_hot)

    def _cell(self, choice: Choice) -> Categories | Classes:
        """A label has no ids for null and unseen, unless it asks for a vocabulary or a hash."""
        limits, kind = (self.min_count, self.max_size, self.hash_buckets), innermost(choice.type)
        if (label := choice.label) and limits == (1, None, None) and self.vocabulary is None:
            one_hot = label.classes.one_hot if self.one_hot is None else self.one_hot
            return replace(label.classes, one_hot=one_hot)
        as_written = is_text(kind) or pa.types.is_null(kind) or kind == UUID
        cell = Categories(bool(self.one_hot), *limits, as_written=as_written)
        if self.vocabulary is None or isinstance(self.vocabulary, str):
            return replace(cell, shared_as=self.vocabulary)
        values = _array_of(self.vocabulary)
        given = TextIndex(take(*distinct_texts(values, as_written=True)))
        return replace(cell, vocabulary=given, as_written=is_text(values.type), is_given=True)


def _given_values(given: Any) -> tuple[Any, ...]:
    """None holds the place of an id, as it does in `export.vocabularies`."""
    values = pa.nulls(0)
    if isinstance(given, pa.Array | pa.ChunkedArray):
        values = plain(given)
    elif not isinstance(given, str | bytes | Set | Mapping):
        with suppress(pa.ArrowException, TypeError, OverflowError):
            values = _array_of(given if isinstance(given, Sized) else list(given))
    if not (len(values) and Categories(False).accepts(values.type)):
        raise refusal("vocabulary", "a name, or a list of values of one type", given)
    texts, codes = distinct_texts(values, as_written=True)
    is_bad = (np.bincount(codes) > 1) | is_null(texts)
    if len(bad := np.flatnonzero(is_bad[codes] & ~is_null(values))):
        raise UsageError(
            "A vocabulary lists each value once, and none that counts as null, but it has "
            f"{shown(values[bad[-1]].as_py())} at index {bad[-1]:,}. Leave that out."
        )
    return tuple(values.to_pylist())


def _array_of(values: Any) -> pa.Array:
    try:
        return plain(pa.array(values))
    except OverflowError:  # ids that are hashes of 64 bits
        return pa.array(values, pa.uint64())
