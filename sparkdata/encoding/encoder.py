"""Chunks of rows to arrays."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdata.encoding.annotations import placed_boxes, read_aligned
from sparkdata.encoding.assembly import copy_if_clean, join_columns, ragged
from sparkdata.encoding.binding import Binding
from sparkdata.encoding.cells.problems import Problems, find_bad_rows, find_notices
from sparkdata.encoding.cells.vectors import is_vector
from sparkdata.encoding.columns import Column, Output
from sparkdata.encoding.encoding import Encoding
from sparkdata.encoding.lengths import Steps, as_documents, check_equally_long, check_example_size
from sparkdata.encoding.packer import packed
from sparkdata.encoding.partitioning import (
    CLASS_IDS,
    PARTITION,
    PartitionNames,
    class_counts,
    grouped,
)
from sparkdata.encoding.source_columns import SourceColumns
from sparkdata.encoding.text.tokens import Tokenizing, tokenized
from sparkdata.encoding.user_tables import to_table
from sparkdata.errors import DataError
from sparkdata.model.arrays import NdArray
from sparkdata.model.bad_row import BadRow, source_order
from sparkdata.model.batching import rebatch
from sparkdata.model.containers import AnyDataSet, assemble
from sparkdata.model.encoded import Encoded
from sparkdata.model.kinds.base import AnyArray, rows_at
from sparkdata.model.kinds.ragged import Ragged
from sparkdata.model.memory import FEWER_ROWS
from sparkdata.model.notices import warn_of
from sparkdata.model.packed import POSITION_IDS, SEGMENT_IDS
from sparkdata.model.padding import padded, runs_that_fit
from sparkdata.model.slots import Slot
from sparkdata.sources.chunk import Chunk, Wanted

# Padding, one-hot columns and images all grow far beyond the chunk they came in.
_PART_BYTES = 16 << 20


class Encoder:
    def __init__(self, encoding: Encoding, binding: Binding) -> None:
        self.encoding = encoding
        self._binding = binding
        outputs = encoding.outputs
        self.wanted: Wanted = binding.wanted(
            ((o, c) for o in outputs for c in o.columns), with_partition=True
        )
        label = encoding.class_label
        self._num_classes = (label.columns[0].cardinality if label else None) or 0
        self._row_bytes = sum(
            output.dtype.itemsize * self._values_in_memory(output, column)
            for output in outputs
            if not output.is_sequence
            for column in output.columns
        )

    def _values_in_memory(self, output: Output, column: Column) -> int:
        """How many values a row takes in memory, however few it has in the chunk."""
        stays_sparse = column.is_sparse and is_vector(self._binding.types[column.name])
        return (
            1 if output.kind == "sparse" and (column.is_one_hot or stays_sparse) else column.width
        )

    def rows(self, chunks: Iterable[Chunk], skips_bad_rows: bool = False) -> Iterator[Encoded]:
        """The rows of an export: one for each example, unless they are packed."""
        column = self._binding.partition
        names = PartitionNames(column.name) if column else None
        parts: Iterator[Encoded] = (part for c in chunks for part in self.encode(c, names))
        if names:
            parts = grouped(parts, names, self._num_classes, skips_bad_rows)
        return self._packed(parts) if self.encoding.pack else parts

    def _packed(self, parts: Iterator[Encoded]) -> Iterator[Encoded]:
        for name, own in groupby(parts, lambda part: part.partition):
            yield from (replace(part, partition=name) for part in packed(own, self.encoding.schema))

    def encode(self, chunk: Chunk, names: PartitionNames | None = None) -> Iterator[Encoded]:
        """At least one part, each of bounded size. Bad rows are left out, and listed in order."""
        table, kept = self._binding.select_rows(chunk.table)
        unread, notices = list(chunk.bad_rows), chunk.notices
        step = max(1, _PART_BYTES // max(1, self._row_bytes))
        for start in range(0, max(1, table.num_rows), step):

            def locate(row: int, start: int = start) -> str:
                return chunk.locate(start + row if kept is None else int(kept[start + row]))

            due, unread = unread, []
            if due and start + step < table.num_rows:
                end = source_order(locate(step))
                unread = [row for row in due if source_order(row.place) > end]
                due = [row for row in due if source_order(row.place) <= end]
            for part in self._encode(table.slice(start, step), locate, due, names):
                if part.bad_rows:
                    part = replace(part, bad_rows=list(map(chunk.advised, part.bad_rows)))
                yield replace(part, notices=[*notices, *part.notices]) if notices else part
                notices = ()

    def _encode(
        self,
        table: pa.Table,
        locate: Callable[[int], str],
        unread: list[BadRow],
        names: PartitionNames | None,
    ) -> Iterator[Encoded]:
        outputs, counted = self.encoding.outputs, self.encoding.class_label
        problems: dict[str, Problems] = defaultdict(list)
        whole: dict[Slot, AnyArray] = {}
        steps: Steps = {}
        class_ids: Any = None
        read, tokenizing = partial(self._binding.read, table), Tokenizing(problems)
        for output in outputs:
            if output.is_sequence:
                steps[output.slot] = self._sequences(output, table, problems, tokenizing)
            elif (matrix := self._clean_matrix(output, table)) is not None:
                whole[output.slot] = matrix
            else:
                values = []
                for column in output.columns:
                    found = problems[column.name]
                    array = read_aligned(column, outputs, read, found)
                    values.append(column.encode_row(array, output.dtype, found))
                whole[output.slot] = join_columns(output, values)
                class_ids = values[0] if output is counted else class_ids
        steps |= placed_boxes(outputs, read, whole, steps, problems)
        if pack := self.encoding.pack:
            steps = as_documents(outputs, pack, steps, problems)
        class_ids = steps[counted.slot][0] if counted and counted.is_sequence else class_ids
        if names:
            numbers = names.numbers(self._binding.read_partition(table), problems[names.column])
        is_good, bad_rows = find_bad_rows(table, problems, locate)
        if names:
            bad_rows = names.placed(bad_rows, numbers[~is_good])
            if unread and len(only := np.unique(numbers)) == 1:  # as in a folder key=value
                unread = names.placed(unread, only.repeat(len(unread)))
        notices = find_notices(problems, locate)
        if unread:
            bad_rows = list(heapq.merge(unread, bad_rows, key=lambda row: source_order(row.place)))

        for rows in self._parts(np.flatnonzero(is_good), steps):
            arrays = {
                o.slot: ragged(o, steps[o.slot], rows)
                if o.is_sequence
                else _good_rows(whole[o.slot], rows)
                for o in outputs
            }
            counts = None
            if names:
                arrays[PARTITION] = numbers[rows]
                arrays |= {CLASS_IDS: _good_rows(class_ids, rows)} if counted else {}
            elif counted:
                counts = class_counts(_good_rows(class_ids, rows), self._num_classes)
            yield Encoded(arrays, self.encoding.container, bad_rows, counts, notices)
            bad_rows, notices = [], []

    def _clean_matrix(self, output: Output, table: pa.Table) -> AnyArray | None:
        selected = self._binding.read_together(table, output.columns) if output.is_plain else None
        return None if selected is None else copy_if_clean(selected, output)

    def _sequences(
        self, output: Output, table: pa.Table, problems: dict[str, Problems], tokenizing: Tokenizing
    ) -> list[Ragged]:
        arrays, pack = [self._binding.read(table, c) for c in output.columns], self.encoding.pack
        if tokenized(output):
            kept = pack.length if pack and pack.too_long == "truncate" else None
            steps = [tokenizing.steps(output, arrays, kept)]
        else:
            steps = [
                column.encode_steps(array, output.dtype, problems[column.name])
                for column, array in zip(output.columns, arrays, strict=True)
            ]
            check_equally_long(output.columns, steps, problems)
        check_example_size(output, steps[0].lengths, problems[output.columns[0].name])
        return steps

    def _parts(self, rows: NdArray, steps: Steps) -> list[NdArray]:
        """Consecutive rows, as many at a time as stay small once padded."""
        sequences = [output for output in self.encoding.outputs if output.is_sequence]
        if not (sequences and len(rows)):
            return [rows]
        sizes = [np.maximum(1, steps[o.slot][0].lengths[rows]) * o.nbytes for o in sequences]
        return [rows[run] for run in runs_that_fit(len(rows), 0, sizes, _PART_BYTES)]


def encode_table(encoding: Encoding, table: Any) -> AnyDataSet:
    """A label or an extra is left out if the table has none of its columns."""
    table = to_table(table, encoding.column_names)
    source = SourceColumns(table.schema, encoding.column_names)
    encoding = encoding.without(encoding.absent_from(source))
    encoder = Encoder(encoding, Binding(encoding.outputs, source))
    parts = []
    for part in encoder.encode(Chunk(table.select(list(encoder.wanted)), "row {}".format)):
        if part.bad_rows:
            raise DataError(str(part.bad_rows[0]))
        warn_of(part.notices, 4)
        parts.append(part.arrays)
    if len(parts) > 1:
        arrays = next(rebatch(parts, rows=len(table), remedy=FEWER_ROWS))
    else:
        arrays = padded(parts[0], FEWER_ROWS)
    if encoding.pack:  # but rows to be scored must match the table's: each is one segment
        ids = arrays[encoding.outputs[0].slot.mask].astype(np.int64)
        arrays |= {POSITION_IDS: ids * np.arange(ids.shape[1]), SEGMENT_IDS: ids}
    return assemble(arrays, encoding.container)


def _good_rows(array: Any, rows: NdArray) -> Any:
    return array if len(rows) == len(array) else rows_at(array, rows)
