"""LibSVM and SVMLight lines as dense columns, with the labels last."""

import copy
import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from sparkdata.errors import DataError
from sparkdata.messages import Option
from sparkdata.model.arrays import NdArray
from sparkdata.sources.chunk import SPARSE_FIELD
from sparkdata.sources.column_names import positional_names
from sparkdata.sources.files import InputFile, Part
from sparkdata.sources.libsvm.entries import Entries, split_entries
from sparkdata.sources.lines import LineParser, ParsedLines
from sparkdata.sources.table import Facts, TableInfo, spread_sample
from sparkdata.sources.text.reading import TextBlock

# Beyond this, a column for each feature costs more than the numbers in it.
_MAX_COLUMNS = 4096
_TAIL_BYTES = 1 << 18
_SEARCHED_FILES, _SEARCHED_BLOCKS = 256, 256  # in all, for an index that shows where they start
_FACTS = {"feature": "libsvm_first_index", "label": "libsvm_first_label"}
_OPTIONS = {"feature": "zero_based_indexing", "label": "zero_based_label_indexing"}
_SPARSE_VECTOR = pa.struct(  # as Spark ML stores one
    [
        ("type", pa.int8()),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.int32())),
        ("values", pa.list_(pa.float64())),
    ]
)


class LibSvmParser(LineParser):
    """Where a `zero_based` option is None, indices count from 1 until a file shows a 0."""

    cost_per_byte = 8.0

    def __init__(
        self,
        num_features: int,
        num_labels: int,
        multilabel: bool,
        zero_based: bool | None,
        zero_based_labels: bool | None,
        classes: list[Any] | None,
    ) -> None:
        self._num_features, self._num_labels = num_features, num_labels
        self._multilabel = multilabel
        self._counts = {"feature": num_features} | ({"label": num_labels} if multilabel else {})
        given = {"feature": zero_based, "label": zero_based_labels}
        self._stated = {kind for kind in self._counts if given[kind] is not None}
        self._first: dict[str, int] = {}
        self._guessed = self._counts.keys() - self._stated
        self._example = "The lines"
        if self._num_features > _MAX_COLUMNS:
            fields = [pa.field("features", _SPARSE_VECTOR)]
        else:
            fields = [_number(name, True) for name in positional_names(self._num_features)]
        labels = [f"label_{index}" for index in range(self._num_labels)]
        own = "label" if num_labels == 1 and not multilabel else None
        fields += [_number(name, multilabel) for name in ([own] if own else labels)]
        self.info = TableInfo(pa.schema(fields), (), own, classes)
        self._count_from({kind: int(not given[kind]) for kind in self._counts})

    def fitted_to_files(self, files: Sequence[InputFile]) -> Self:
        sampled = spread_sample(files, 4)
        blocks = (itertools.islice(self.blocks(Part(file)), 4) for file in sampled)
        sample = [split_entries(block.lines()) for block in itertools.chain(*blocks)]
        labels = {label for entries in sample for label in np.unique(entries.labels).tolist()}
        if labels == {1} and any(map(_ends_in_negatives, sampled)):
            labels.add(-1)
        parser = copy.copy(self)
        parser._example = str(files[0])
        parser._notice_signs(labels)
        parser._settle_first_indices(sample)
        if "feature" in parser._guessed:
            parser._settle_first_indices(self._telling_lines(files))
        return parser

    def _fit(self, head: TextBlock) -> None:
        # Safe in each partition by itself: with or without a -1 in sight, a 1 is class 1.
        self._notice_signs(set(split_entries(head.lines()).labels.tolist()))

    def adopt(self, stored: Facts) -> None:
        known = {kind: stored[_FACTS[kind]] for kind in self._first if _FACTS[kind] in stored}
        if kind := min(self._guessed - known.keys(), default=None):
            raise DataError(
                f"{self._example}: nothing shows whether LibSVM's {kind} indices count from 0 or "
                "1, and the earlier export does not record it. Give the reader ",
                Option(_OPTIONS[kind], True),
                " or ",
                Option(_OPTIONS[kind], False),
                ".",
            )
        self._count_from({kind: it for kind, it in known.items() if kind not in self._stated})

    def _count_from(self, first: dict[str, int]) -> None:
        self._first = self._first | first
        self.info = replace(self.info, facts={_FACTS[k]: it for k, it in self._first.items()})

    def _telling_lines(self, files: Sequence[InputFile]) -> list[Entries]:
        """The first block with index 0 or `num_features`, either of which shows the first index."""
        searched = spread_sample(files, _SEARCHED_FILES)
        most = _SEARCHED_BLOCKS // len(searched)
        telling = re.compile(rb":(0|%s)0*(\s|$)" % str(self._num_features)[::-1].encode())
        for file in searched:
            for block in itertools.islice(self.blocks(Part(file)), most):
                if telling.search(block.data[::-1]):  # backwards, to begin with a literal
                    return [split_entries(block.lines())]
        return []

    def _settle_first_indices(self, sample: Sequence[Entries]) -> None:
        """A 0 proves that indices count from 0. That holds for later splits, which may lack one."""
        for kind in self._counts.keys() - self._stated:
            seen = [each.indices if kind == "feature" else each.labels for each in sample]
            if any(0 in indices for indices in seen):
                self._count_from({kind: 0})
            if any(end in indices for indices in seen for end in (0, self._counts[kind])):
                self._guessed = self._guessed - {kind}

    def _notice_signs(self, labels: set[float]) -> None:
        if -1 in labels and labels <= {-1, 1} and self.info.default_label:
            self.info = replace(self.info, classes=self.info.classes or [-1, 1])

    def parse(self, lines: pa.Array) -> ParsedLines:
        entries = split_entries(lines)
        failures = self._label_failures(entries)
        failures |= self._outside("feature", entries.indices, entries.pair_lines) | entries.failures
        is_kept = entries.is_record.copy()
        is_kept[list(failures)] = False
        row_of, count = np.cumsum(is_kept) - 1, int(is_kept.sum())

        kept = is_kept[entries.pair_lines]
        rows = row_of[entries.pair_lines[kept]]
        indices = entries.indices[kept] - self._first["feature"]
        if self._num_features > _MAX_COLUMNS:
            columns = [self._sparse(count, rows, indices, entries.values[kept])]
        else:
            columns = _dense(self._num_features, count, rows, indices, entries.values[kept])

        kept = is_kept[entries.label_lines]
        rows, labels = row_of[entries.label_lines[kept]], entries.labels[kept]
        if self._num_labels and self._multilabel:
            indices = labels.astype(np.int64) - self._first["label"]
            columns += _dense(self._num_labels, count, rows, indices, 1)
        elif self._num_labels:
            columns += map(pa.array, labels.reshape(count, self._num_labels).T)
        table = pa.table(columns, schema=self.info.schema)
        return ParsedLines(table, np.flatnonzero(is_kept), failures, rejects_other_bytes=True)

    def _outside(self, kind: str, indices: NdArray, lines: NdArray) -> dict[int, str]:
        first, stop = self._first[kind], self._first[kind] + self._counts[kind]
        if first and 0 in indices:
            # Not a bad row: skipping it would leave all the other rows shifted by one.
            raise DataError(
                f"Expected {kind} indices that count from 1, found a 0. Pass ",
                Option(_OPTIONS[kind], True),
                ", also for any export that these rows are to match.",
            )
        is_inside = (indices >= first) & (indices < stop) & (indices == indices.round())
        return {
            int(line): f"expected a {kind} index from {first} to {stop - 1}, "
            f"found {index:.18g}. Check num_{kind}s and {_OPTIONS[kind]}."
            for line, index in zip(lines[~is_inside], indices[~is_inside], strict=True)
        }

    def _label_failures(self, entries: Entries) -> dict[int, str]:
        if not self._num_labels:
            return {}
        if self._multilabel:
            return self._outside("label", entries.labels, entries.label_lines)
        counts = np.bincount(entries.label_lines, minlength=len(entries.is_record))
        return {
            int(line): f"expected {self._num_labels} label(s), found {counts[line]}. "
            "See num_labels, multilabel and append_label."
            for line in np.flatnonzero(entries.is_record & (counts != self._num_labels))
        }

    def _sparse(self, count: int, rows: NdArray, indices: NdArray, values: NdArray) -> pa.Array:
        # Sorted, and with the last value of a repeated index.
        last = np.unique((rows * self._num_features + indices)[::-1], return_index=True)[1]
        rows, indices, values = (each[::-1][last] for each in (rows, indices, values))
        offsets = np.searchsorted(rows, np.arange(count + 1)).astype(np.int32)
        members = [
            np.zeros(count, np.int8),
            np.full(count, self._num_features, np.int32),
            pa.ListArray.from_arrays(offsets, indices.astype(np.int32)),
            pa.ListArray.from_arrays(offsets, values),
        ]
        return pa.StructArray.from_arrays(members, fields=list(_SPARSE_VECTOR))


def _number(name: str, is_sparse: bool) -> pa.Field:
    return pa.field(name, pa.float64(), metadata=SPARSE_FIELD if is_sparse else None)


def _ends_in_negatives(file: InputFile) -> bool:
    """Many files are sorted by class, so that their start shows only one."""
    tail = file.location.read(max(0, file.size - _TAIL_BYTES))
    return bool(re.search(rb"\n-1(\.0*)?[ \t]", tail))


def _dense(width: int, count: int, rows: NdArray, indices: NdArray, values: Any) -> list[pa.Array]:
    columns = np.zeros((width, count))
    columns[indices, rows] = values
    return list(map(pa.array, columns))
