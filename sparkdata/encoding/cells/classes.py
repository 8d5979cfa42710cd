"""Labels to class indices."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkdata.encoding.buffers import is_text, matches, text_array, to_arrow, to_numpy
from sparkdata.encoding.cells.canonical import (
    UUID,
    canonical_texts,
    distinct_texts,
    plain_integers,
    written_texts,
)
from sparkdata.encoding.cells.cell import Cell
from sparkdata.encoding.cells.numbers import Numbers
from sparkdata.encoding.cells.parsing import NUMBER
from sparkdata.encoding.cells.problems import Problems, report
from sparkdata.encoding.cells.vocabulary import Tally, TextIndex
from sparkdata.errors import DataError
from sparkdata.messages import Option, first_few, phrase, quoted
from sparkdata.model.arrays import NdArray
from sparkdata.sources.chunk import Use
from sparkdata.sources.text.cells import NULL_VALUES

ClassValue: TypeAlias = str | int | float | bool

REGRESSION, NO_ONE_HOT = Option("regression", True), Option("one_hot", False)
MAX_CLASSES = 1_000_000

_MAX_FOUND_ONE_HOT_CLASSES = 10_000
_INTEGER = r"\s*[+-]?(0|[1-9]\d{0,19})(\.0*)?\s*"  # not "007", which is a name
_TYPED = rf"\s*({NUMBER}|-?inf|True|TRUE|true|False|FALSE|false)\s*"
# Padding or a decimal comma, which a source of text drops from what it reads as a "value".
_ALTERED = r"(?s:[\s\pZ].*|.*[\s\pZ])|[-+]?\d*,\d+([eE][-+]?\d+)?"
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_SHOWN = 8
_TOTAL = (
    r"(?i)\W*((grand|sub)\W?)?(totals?|sum|totale|totaal|gesamt|summe|итого|всего|合計|合计|总计)"
)
# These are also common classes.
_AVERAGE = r"(?i)\W*(average|avg|mean|overall|all|summary)\W*"
_RARE = 10  # so many rows, or so many times fewer than the usual class has
# With this many values and none but numbers, more rows will not turn them into names.
_ENOUGH_TO_JUDGE = 1000
_MANY, _FEW_ROWS_EACH = 50, 5


@dataclass(frozen=True)
class Classes(Cell):
    one_hot: bool
    values: Sequence[ClassValue] | None = None
    stated: int | None = None  # until fitted: how many the source says there are, counted from 0
    keeps_texts: bool = True  # False: "3.0" is the class "3", whatever the others are

    fits_on_subset = False

    @property
    def is_fitted(self) -> bool:
        return self.values is not None

    @property
    def cardinality(self) -> int:
        return len(self.values or ())

    @cached_property
    def as_written(self) -> bool:
        """Whether they are names, of which some could be taken for a spelling of a typed value."""
        values = self.values or ()
        if not (self.keeps_texts and all(isinstance(value, str) for value in values)):
            return False
        texts = text_array(map(str, values))
        is_typed = matches(texts, _TYPED)
        return bool(is_typed.any() and not is_typed.all()) or not _respelled(texts).equals(texts)

    @cached_property
    def use(self) -> Use:
        if self.values is None:
            return "class"
        if isinstance(self.values, range):
            return "integer"
        names = list(map(str, self.values))
        means_null = any(map(NULL_VALUES.__contains__, names))
        return "name" if means_null or matches(text_array(names), _ALTERED).any() else "value"

    def accepts(self, kind: pa.DataType) -> bool:
        return super().accepts(kind) or kind == UUID

    def texts_of(self, values: Sequence[ClassValue]) -> pa.Array:
        texts = text_array(map(str, values))
        return written_texts(texts) if self.as_written else canonical_texts(texts)

    def encode(self, array: pa.Array, dtype: np.dtype[Any], problems: Problems) -> NdArray:
        if self._integers is None:
            texts, codes = distinct_texts(array, self.as_written)
            indices = self._index.find(texts, self.as_written and is_text(array.type)).take(codes)
        else:
            indices = self._find_integers(array, *self._integers)
        if len(unknown := np.flatnonzero(indices < 0)):
            report(problems, unknown, array, str(self))
            indices[unknown] = 0
        return np.asarray(indices)

    def __str__(self) -> str:
        values = self.values or ()
        if isinstance(values, range):
            return f"a class from 0 to {len(values) - 1} ({len(values)} classes)"
        shown = first_few(values, _SHOWN, lambda v: quoted(v) if isinstance(v, str) else str(v))
        return f"one of the {len(values)} classes {shown}"

    def to_json(self) -> dict[str, Any]:
        entry = {"kind": "class", "one_hot": self.one_hot, "as_written": self.as_written}
        is_range = isinstance(self.values, range)
        return entry | {"classes": self.cardinality if is_range else list(self.values or ())}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> "Classes":
        listed = entry["classes"]
        values = range(listed) if isinstance(listed, int) else tuple(listed)
        return cls(entry["one_hot"], values, keeps_texts=entry["as_written"])

    def new_summary(self) -> Tally:
        return Tally()

    def count(self, column: str, array: pa.Array, tally: Tally) -> None:
        if tally.count(*distinct_texts(array, as_written=True)):
            self.check(column, tally)

    def check(self, column: str, tally: Tally) -> None:
        found = len(tally.texts)
        if found > _ENOUGH_TO_JUDGE:
            _refuse_measurements(column, _without_nan(tally).texts)
        limit = _MAX_FOUND_ONE_HOT_CLASSES if self.one_hot else MAX_CLASSES
        if found > limit:
            remedy = " If they are classes, pass {}, or give {classes} or {num_classes}."
            raise DataError(
                f"The label {quoted(column)} has more than {limit:,} distinct values, ",
                phrase("too many classes. If it is a number to predict, pass {}.", REGRESSION),
                phrase(remedy * self.one_hot, NO_ONE_HOT),
            )

    def fit(self, column: str, tally: Tally, dtype: np.dtype[Any]) -> "Classes":
        tally.settle()
        self.check(column, tally)
        tally = _without_nan(tally)
        if self.stated:
            if not set(tally.texts.to_pylist()) - {"-1"}:
                raise DataError(
                    f"Found no classes: the label {quoted(column)} is -1, Hugging Face's mark for ",
                    phrase("none, or null in all rows. To score them, export them with {like}."),
                )
            return replace(self, values=range(self.stated), stated=None)
        if not len(tally.texts):
            raise DataError(
                f"Found no classes: there are no rows, "
                f"or the label {quoted(column)} is null in all."
            )
        _refuse_measurements(column, tally.texts)
        trimmed = pc.utf8_trim_whitespace(tally.texts)
        numbers = _respelled(trimmed)
        if matches(numbers, _INTEGER).all():
            integers = sorted(set(map(int, numbers.to_pylist())))
            if len(integers) < len(spellings := trimmed.unique()):
                refuse_twins(column, spellings.to_pylist())
            _refuse_whole_measurements(column, integers, int(tally.counts.sum()))
            _refuse_a_sum(column, to_numpy(numbers.cast(pa.float64())), tally.counts)
            return replace(self, values=compact(integers))
        refuse_twins(column, tally.texts.to_pylist())
        if matches(numbers, "false|true").all():
            return replace(self, values=tuple(t == "true" for t in sorted(numbers.to_pylist())))
        _refuse_a_summary(column, tally)
        return replace(self, values=tuple(sorted(tally.texts.to_pylist())))

    def _find_integers(self, array: pa.Array, known: NdArray, order: NdArray) -> NdArray:
        if isinstance(self.values, range) and pa.types.is_integer(array.type):
            numbers = to_numpy(array).astype(np.int64)
            if not array.null_count and numbers.view(np.uint64).max(initial=0) < len(known):
                return numbers
        unreadable: Problems = []
        numbers = Numbers().encode(array, known.dtype, unreadable)
        if isinstance(self.values, range):
            indices = np.where((numbers >= 0) & (numbers < len(known)), numbers, -1)
        else:
            places = np.minimum(np.searchsorted(known, numbers), len(known) - 1)
            indices = np.where(known[places] == numbers, order[places], -1)
        for problem in unreadable:
            indices[problem.positions] = -1
        return indices

    @cached_property
    def _integers(self) -> tuple[NdArray, NdArray] | None:
        """The classes in ascending order, and their indices; None unless all are integers."""
        values = self.values or ()
        if not all(isinstance(value, int) and -(2**63) <= value < 2**63 for value in values):
            return None
        known = np.array(values, np.int64)
        return np.sort(known), np.argsort(known)

    @cached_property
    def _index(self) -> TextIndex:
        return TextIndex(self.texts_of(self.values or ()))


def compact(values: Sequence[ClassValue]) -> Sequence[ClassValue]:
    """One form for 0..n-1, whether they were counted, listed or found."""
    is_range = all(type(value) is int and value == index for index, value in enumerate(values))
    return range(len(values)) if is_range else tuple(values)


def _respelled(texts: pa.Array) -> pa.Array:
    return plain_integers(canonical_texts(texts))


def _without_nan(tally: Tally) -> Tally:
    """Among numbers or booleans it is a missing label, and no name."""
    is_nan = matches(tally.texts, "(?i)nan")
    if is_nan.any() and not is_nan.all() and (is_nan | matches(tally.texts, _TYPED)).all():
        return tally.take(np.flatnonzero(~is_nan))
    return tally


def _refuse_whole_measurements(column: str, integers: Sequence[int], rows: int) -> None:
    """With so few rows each, a measurement leaves gaps, and numbered classes leave none."""
    count = len(integers)
    is_numbering = integers[0] in (0, 1) and integers[-1] - integers[0] == count - 1
    if count >= _MANY and rows < count * _FEW_ROWS_EACH and not is_numbering:
        raise DataError(
            f"The label {quoted(column)} would give {count:,} classes in {rows:,} rows. ",
            phrase("If it is a number to predict, pass {}; ", REGRESSION),
            phrase("if they are classes, give {num_classes} or {classes}."),
        )


def _refuse_a_summary(column: str, tally: Tally) -> None:
    """A rare class that is a word such as "Total", or a single word among numbers."""
    texts, counts = tally.texts, tally.counts
    is_total, is_word = matches(texts, rf"{_TOTAL}(\W.*)?"), ~matches(texts, rf"\s*{NUMBER}\s*")
    if is_total.all():
        return
    usual = np.median(counts[~is_total])
    is_few, is_rare = counts <= np.clip(usual / 2, 1, _RARE), counts * _RARE <= usual
    is_suspect = is_few & (is_total | (is_rare & matches(texts, _AVERAGE)))
    is_suspect |= is_rare & matches(texts, rf"{_TOTAL}\W*")  # but not "Total loss"
    if is_word.sum() == 1 and len(is_word) > 2:
        is_suspect |= is_word & (counts == 1)
    if is_suspect.any():
        name = min(texts.filter(to_arrow(is_suspect)).to_pylist())
        raise _summary(column, name, int(counts[texts.to_pylist().index(name)]))


def _refuse_a_sum(column: str, numbers: NdArray, counts: NdArray) -> None:
    """A single row, well above the other labels, that is their sum."""
    top = numbers.argmax()
    is_apart = counts[numbers > numbers[top] - 2].sum() == 1
    if is_apart and counts.sum() > _RARE and numbers @ counts == 2 * numbers[top]:
        raise _summary(column, f"{numbers[top]:.0f}", 1)


def _summary(column: str, name: str, rows: int) -> DataError:
    return DataError(
        f"The label {quoted(column)} would have the class {quoted(name)}, in {rows:,} "
        f"row{'s' * (rows > 1)}, which looks like a summary and not like data. ",
        phrase(
            "Remove it, or list the classes with {classes} (and pass {} to leave it out).",
            Option("on_bad_row", "skip"),
        ),
    )


def refuse_twins(column: str, classes: Sequence[ClassValue]) -> None:
    written, seen = sorted(map(str, classes)), dict[str | None, str]()
    keys = _respelled(text_array(map(_folded, written))).to_pylist()
    for text, key in zip(written, keys, strict=True):
        if (twin := seen.setdefault(key, text)) != text:
            both = f"{quoted(twin)} and {quoted(text)}"
            escaped = "" if (twin + text).isascii() else f" ({twin!a} and {text!a})"
            raise DataError(
                f"The label {quoted(column)} has {both}{escaped}, which look like two spellings ",
                phrase("of one class. Correct the data, or list the classes with {classes}."),
            )


def _folded(text: str) -> str:
    """Without what a reader overlooks. A single character is a class in each case and form."""
    if len(composed := unicodedata.normalize("NFC", text)) == 1:
        return composed
    word = " ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).split()) or text
    word = word.removesuffix(".") if word.strip(".") else word
    return word.casefold() if len(word) > 1 else word


def _refuse_measurements(column: str, texts: pa.Array) -> None:
    texts = pc.utf8_trim_whitespace(texts)
    if matches(texts, f"{NUMBER}|-?inf").all():
        numbers = to_numpy(texts.cast(pa.float64()))
        if len(fractions := np.flatnonzero((numbers != np.rint(numbers)) | np.isinf(numbers))):
            raise DataError(
                f"The label {quoted(column)} holds numbers that are not whole, such as "
                f"{texts[int(fractions[0])]}, so it is not taken for classes. ",
                phrase("Pass {}, or list the classes with {classes}.", REGRESSION),
            )
