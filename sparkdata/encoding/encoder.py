"""Chunks of rows to arrays."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdata.encoding.assembly import copy_if_clean, join_columns, ragged
from sparkdata.encoding.binding import Binding
from sparkdata.encoding.cells.boxes import Corners
from sparkdata.encoding.cells.cell import MAX_EXAMPLE_BYTES
from sparkdata.encoding.cells.images import Images, aligned_label_maps
from sparkdata.encoding.cells.problems import (
    Problem,
    Problems,
    find_bad_rows,
    find_notices,
)
from sparkdata.encoding.cells.vectors import is_vector
from sparkdata.encoding.columns import Column, Output, sole_image
from sparkdata.encoding.encoding import Encoding
from sparkdata.encoding.packer import packed
from sparkdata.encoding.partitioning import (
    CLASS_IDS,
    PARTITION,
    PartitionNames,
    class_counts,
    grouped,
)
from sparkdata.encoding.source_columns import SourceColumns
from sparkdata.encoding.specs.text import Pack
from sparkdata.encoding.text.tokens import Chats, Tokenizing, tokenized
from sparkdata.encoding.user_tables import to_table
from sparkdata.errors import DataError
from sparkdata.messages import Message, column_spec, phrase, quoted
from sparkdata.model.arrays import NdArray, bounds, runs
from sparkdata.model.bad_row import BadRow, source_order
from sparkdata.model.batching import rebatch
from sparkdata.model.containers import AnyDataSet, assemble
from sparkdata.model.encoded import Encoded
from sparkdata.model.kinds.base import AnyArray, rows_at
from sparkdata.model.kinds.boxes import classes_slot
from sparkdata.model.kinds.ragged import Ragged
from sparkdata.model.memory import FEWER_ROWS
from sparkdata.model.notices import warn_of
from sparkdata.model.packed import POSITION_IDS, SEGMENT_IDS
from sparkdata.model.padding import padded
from sparkdata.model.slots import Slot
from sparkdata.sources.chunk import Chunk, Wanted
from sparkdata.transforms.boxes import has_area

# Padding, one-hot columns and images all grow far beyond the chunk they came in.
_PART_BYTES = 16 << 20
_EMPTY = "an empty or null document has no tokens, so it is in no packed row."
_WHOLE = phrase(
    " A chat is not split unless asked: make {pack} longer, or pass {}.",
    column_spec('pack=sd.Pack(length, too_long="truncate")'),
)
_UNALIGNED = phrase(
    " Packed arrays must line up step for step. For inputs and targets of different lengths, leave "
    "out {pack}. Or join them into one sequence, with labels that are -100 along the input."
)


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
            output.dtype.itemsize * self._held(output, column)
            for output in outputs
            if not output.is_sequence
            for column in output.columns
        )

    def _held(self, output: Output, column: Column) -> int:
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
        steps: dict[Slot, list[Ragged]] = {}
        class_ids: Any = None
        tokenizing = Tokenizing(problems)
        for output in outputs:
            if output.is_sequence:
                steps[output.slot] = self._sequences(output, table, problems, tokenizing)
            elif (matrix := self._clean_matrix(output, table)) is not None:
                whole[output.slot] = matrix
            else:
                values = [
                    c.encode_row(self._read(table, c, problems), output.dtype, problems[c.name])
                    for c in output.columns
                ]
                whole[output.slot] = join_columns(output, values)
                class_ids = values[0] if output is counted else class_ids
        for output in outputs:
            if output.kind == "boxes":
                steps |= self._placed_boxes(output, table, whole, steps, problems)
        if pack := self.encoding.pack:
            steps = self._documents(pack, steps, problems)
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
                else _of(whole[o.slot], rows)
                for o in outputs
            }
            counts = None
            if names:
                arrays[PARTITION] = numbers[rows]
                arrays |= {CLASS_IDS: _of(class_ids, rows)} if counted else {}
            elif counted:
                counts = class_counts(_of(class_ids, rows), self._num_classes)
            yield Encoded(arrays, self.encoding.container, bad_rows, counts, notices)
            bad_rows, notices = [], []

    def _read(self, table: pa.Table, column: Column, problems: dict[str, Problems]) -> pa.Array:
        array, cell = self._binding.read(table, column), column.cell
        if not (isinstance(cell, Images) and cell.format.is_label_map):
            return array
        if image := sole_image(self.encoding.outputs):
            images = self._binding.read(table, image.columns[0])
            return aligned_label_maps(array, images, cell.format.drawn_on, problems[column.name])
        return array

    def _placed_boxes(
        self,
        output: Output,
        table: pa.Table,
        whole: dict[Slot, AnyArray],
        steps: dict[Slot, list[Ragged]],
        problems: dict[str, Problems],
    ) -> dict[Slot, list[Ragged]]:
        """The boxes on their image as it is stored, and the classes of those that are left."""
        image, (column,) = sole_image(self.encoding.outputs), output.columns
        assert image
        assert image.image
        assert isinstance(column.cell, Corners)
        (boxes,), found = steps[output.slot], problems[column.name]
        files = self._binding.read(table, image.columns[0])
        corners = column.cell.placed(boxes, files, whole[image.slot], image.image, found)
        is_kept = has_area(corners)
        offsets = bounds(is_kept)[boxes.offsets]
        placed = {output.slot: [Ragged(corners[is_kept].T, offsets)]}
        for other in self.encoding.outputs:
            if (other.slot, other.kind) == (classes_slot(output.slot), "box_classes"):
                (classes,) = steps[other.slot]
                _check_alike([column, *other.columns], [boxes, classes], problems, unit="items")
                # In a row that is bad for its count, any classes will do.
                places = runs(classes.offsets[:-1], boxes.lengths)[is_kept]
                values = np.append(classes.values, 0).take(places, mode="clip")
                placed[other.slot] = [Ragged(values, offsets)]
        return placed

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
            _check_alike(output.columns, steps, problems)
        first, lengths = output.columns[0].name, steps[0].lengths
        most = MAX_EXAMPLE_BYTES // output.nbytes
        expected = f"at most {most:,} steps ({MAX_EXAMPLE_BYTES >> 20} MB)"
        problems[first].append(_wrong_lengths(lengths > most, lengths, lambda _: expected))
        return steps

    def _documents(
        self, pack: Pack, steps: dict[Slot, list[Ragged]], problems: dict[str, Problems]
    ) -> dict[Slot, list[Ragged]]:
        columns = [output.columns[0] for output in self.encoding.outputs]
        firsts = [own[0] for own in steps.values()]
        _check_alike(columns, firsts, problems, _UNALIGNED)
        lengths, found = firsts[0].lengths, problems[columns[0].name]
        if not columns[0].cell.makes_steps and len(empty := np.flatnonzero(lengths == 0)):
            found.append(Problem(empty, lambda _: _EMPTY, is_fatal=False))
        if pack.too_long == "error":
            expected = f'at most {pack.length:,} steps (too_long="error")'
            problem = _wrong_lengths(lengths > pack.length, lengths, lambda _: expected)
            if any(isinstance(column.cell, Chats) for column in columns):
                reason = problem.reason
                problem = problem._replace(reason=lambda index: Message(reason(index), _WHOLE))
            found.append(problem)
        if pack.too_long != "truncate" or lengths.max(initial=0) <= pack.length:
            return steps
        return {
            slot: [each.shortened(np.minimum(each.lengths, pack.length)) for each in sequences]
            for slot, sequences in steps.items()
        }

    def _parts(self, rows: NdArray, steps: dict[Slot, list[Ragged]]) -> Iterator[NdArray]:
        """Consecutive rows, as many at a time as stay small once padded."""
        sequences = [output for output in self.encoding.outputs if output.is_sequence]
        most = _PART_BYTES // max(1, sum(output.nbytes for output in sequences))
        lengths = [np.maximum(1, steps[o.slot][0].lengths) * o.nbytes for o in sequences]
        while sequences and len(rows) > 1:
            window = rows[: most + 1]
            longest = sum(np.maximum.accumulate(each[window]) for each in lengths)
            sizes = np.arange(1, len(window) + 1) * longest
            count = max(1, int(np.searchsorted(sizes, _PART_BYTES, "right")))
            if count == len(rows):
                break
            yield rows[:count]
            rows = rows[count:]
        yield rows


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


def _check_alike(
    columns: Sequence[Column],
    steps: Sequence[Ragged],
    problems: dict[str, Problems],
    advice: str = "",
    unit: str = "steps",
) -> None:
    first, lengths = columns[0].name, steps[0].lengths
    for column, other in zip(columns[1:], steps[1:], strict=True):
        problem = _wrong_lengths(
            other.lengths != lengths,
            other.lengths,
            lambda row: f"{lengths[row]} {unit} as in {quoted(first)}",
            advice,
        )
        problems[column.name].append(problem)


def _of(array: Any, rows: NdArray) -> Any:
    return array if len(rows) == len(array) else rows_at(array, rows)


def _wrong_lengths(
    is_wrong: NdArray, lengths: NdArray, expected: Callable[[int], str], advice: str = ""
) -> Problem:
    """`advice` takes the place of the advice to skip the row."""
    rows = np.flatnonzero(is_wrong)

    def reason(index: int) -> str:
        return Message(f"expected {expected(rows[index])}, found {lengths[rows[index]]}.", advice)

    return Problem(rows, reason, blames_row=not advice)
