"""Values to ids, through a vocabulary or a hash."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkdata.codec.versioning import unsupported
from sparkdata.encoding.buffers import is_null, is_text, take, to_numpy
from sparkdata.encoding.cells.canonical import UUID, distinct_texts, plain_integers, with_nulls
from sparkdata.encoding.cells.cell import Cell
from sparkdata.encoding.cells.numbers import lost_digits
from sparkdata.encoding.cells.problems import Problems, report
from sparkdata.encoding.cells.vocabulary import TEXT_HASH, Tally, TextIndex, hash_texts
from sparkdata.errors import DataError
from sparkdata.messages import column_spec, phrase, quoted
from sparkdata.model.arrays import NdArray
from sparkdata.model.schema import UNSEEN_ID
from sparkdata.sources.chunk import Use

_MAX_DISTINCT_VALUES, _MAX_DISTINCT_BYTES = 20_000_000, 1 << 30
_NULL_ID, FIRST_KNOWN_ID = 0, UNSEEN_ID + 1
_ONE_HOT = "it is one-hot, and all rows of an export have one width"


@dataclass(frozen=True)
class Categories(Cell):
    one_hot: bool
    min_count: int = 1
    max_size: int | None = None
    hash_buckets: int | None = None
    vocabulary: TextIndex | None = None
    as_written: bool = False  # it was made from text, so "3.0" and "3" are two values
    is_fixed: bool = False  # its vocabulary is another export's, and must go on agreeing with it
    is_given: bool = False  # its vocabulary is the user's list, which never changes
    shared_as: str | None = None  # cells with the same name have one vocabulary

    has_large_summary = True

    @property
    def is_fitted(self) -> bool:
        return self.hash_buckets is not None or self.vocabulary is not None

    @property
    def use(self) -> Use:
        return "name" if self.as_written else "value"

    @property
    def lasting_steps(self) -> list[str]:
        return ["hashed"] if self.hash_buckets else []

    @property
    def takes_new_values(self) -> bool:
        is_closed = self.max_size or self.is_fixed or self.is_given
        return self.vocabulary is not None and not is_closed

    @property
    def cardinality(self) -> int:
        return self.hash_buckets or FIRST_KNOWN_ID + len(self.vocabulary or ())

    @property
    def values(self) -> pa.Array | None:
        """By id, with null for what the vocabulary lacks. None if the ids are hashes."""
        if self.vocabulary is None:
            return None
        return pa.concat_arrays(
            [pa.nulls(FIRST_KNOWN_ID, "str"), self.vocabulary.texts.cast("str")]
        )

    def accepts(self, kind: pa.DataType) -> bool:
        return super().accepts(kind) or kind == UUID

    def encode(self, array: pa.Array, dtype: np.dtype[Any], problems: Problems) -> NdArray:
        if pa.types.is_floating(array.type):
            is_bad, expected, remedy = lost_digits(to_numpy(array))
            report(problems, np.flatnonzero(is_bad), array, expected, remedy)
        if self.hash_buckets and self.as_written and _has_many_spellings(array.type):
            expected, remedy = "text", "The column is hashed as it was written: pass it as text."
            report(problems, np.flatnonzero(~is_null(array)), array, expected, remedy)
        texts, codes = distinct_texts(array, self.as_written)
        if self.vocabulary is None:
            ids = (hash_texts(texts) % np.uint64(self.cardinality - 1)).astype(np.int64) + 1
        else:
            ids = self._find(texts, array.type) + FIRST_KNOWN_ID
        ids[is_null(texts)] = _NULL_ID
        return np.asarray(ids.take(codes))

    def to_json(self) -> dict[str, Any]:
        entry: dict[str, Any] = {"one_hot": self.one_hot, "as_written": self.as_written}
        if self.hash_buckets:
            return {"kind": "hashed", **entry, "hash": TEXT_HASH, "hash_buckets": self.hash_buckets}
        entry |= {"min_count": self.min_count, "max_size": self.max_size, "fixed": self.is_fixed}
        if self.is_given:
            entry["given"] = True
        if self.shared_as:
            entry["shared_as"] = self.shared_as
        if self.vocabulary is not None:
            entry["vocabulary"] = self.vocabulary.texts.to_pylist()
        return {"kind": "vocabulary", **entry}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> "Categories":
        if entry.get("hash", TEXT_HASH) != TEXT_HASH:
            raise unsupported("The export's encoding", "hash", entry["hash"])
        return cls(
            entry["one_hot"],
            entry.get("min_count", 1),
            entry.get("max_size"),
            entry.get("hash_buckets"),
            TextIndex.of(entry["vocabulary"]) if "vocabulary" in entry else None,
            entry["as_written"],
            entry.get("fixed", False),
            entry.get("given", False),
            entry.get("shared_as"),
        )

    def as_specified(self) -> "Categories":
        vocabulary = self.vocabulary if self.is_given else None
        return replace(self, vocabulary=vocabulary, as_written=False, is_fixed=False)

    def new_summary(self) -> Tally:
        return Tally()

    def count(self, column: str, array: pa.Array, tally: Tally) -> None:
        """Counts the values that have no id yet."""
        texts, codes = distinct_texts(array, self.as_written)
        if self.vocabulary is not None:
            texts = with_nulls(texts, is_null(texts) | (self._find(texts, array.type) >= 0))
        is_respelled = is_text(array.type) and not self.as_written
        if tally.count(plain_integers(texts) if is_respelled else texts, codes):
            self.check(column, tally)

    def check(self, column: str, tally: Tally) -> None:
        too_many = len(tally.texts) + len(self.vocabulary or ()) > _MAX_DISTINCT_VALUES
        if too_many or tally.texts.nbytes > _MAX_DISTINCT_BYTES:
            spec = column_spec(f"sd.Categorical({quoted(column)}, hash_buckets=2**20)")
            raise DataError(
                f"Column {quoted(column)} has too many distinct values for a vocabulary: "
                f"the limit is {_MAX_DISTINCT_VALUES:,}, "
                f"in {_MAX_DISTINCT_BYTES >> 20} MB. ",
                phrase("Hash them instead: {}.", spec),
            )

    def fit(self, column: str, tally: Tally, dtype: np.dtype[Any]) -> "Categories":
        """The values of the tally follow those that have ids already."""
        texts = self.trimmed(column, tally).texts
        if self.vocabulary is None:
            return replace(self, vocabulary=TextIndex(texts))
        if not len(texts):
            return self
        if self.one_hot:
            spec = column_spec(f"sd.Categorical({quoted(column)}, one_hot=False)")
            remedy = phrase("Export again with {} for ids that can grow. ", spec)
            raise no_room(column, texts[0].as_py(), _ONE_HOT, remedy)
        return replace(self, vocabulary=TextIndex(pa.concat_arrays([self.vocabulary.texts, texts])))

    def trimmed(self, column: str, tally: Tally) -> Tally:
        """The most frequent value comes first; ties go by their UTF-8 bytes."""
        tally.settle()
        self.check(column, tally)
        common = np.flatnonzero(tally.counts >= self.min_count)
        by_text = common[to_numpy(pc.sort_indices(take(tally.texts, common)))]
        order = by_text[np.argsort(-tally.counts[by_text], kind="stable")]
        return tally.take(order[: self.max_size])

    def _find(self, texts: pa.Array, kind: pa.DataType) -> NdArray:
        """A typed value also finds how a file spelled it, as 7 does "7.0"."""
        assert self.vocabulary is not None
        if self.as_written and not is_text(kind):
            return self.vocabulary.find_typed(texts)
        return self.vocabulary.find(texts, self.as_written)


def vocabulary_of(cell: Cell) -> TextIndex | None:
    return cell.vocabulary if isinstance(cell, Categories) else None


def vocabulary_name(cell: Cell) -> str | None:
    return cell.shared_as if isinstance(cell, Categories) else None


def no_room(column: str, value: str, cause: str, remedy: str = "") -> DataError:
    return DataError(
        f"Column {quoted(column)} has new values, such as {quoted(value)}, but its vocabulary "
        f"cannot grow: {cause}. ",
        remedy,
        phrase("To store new values as unseen (id 1), pass this export as {like}."),
    )


def _has_many_spellings(kind: pa.DataType) -> bool:
    return bool(pa.types.is_boolean(kind) or pa.types.is_timestamp(kind))
