"""For partition_by=: tells each row's partition, and brings the rows of each together."""

import pickle
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
import pyarrow as pa

from sparkdata.encoding.cells.canonical import distinct_texts
from sparkdata.encoding.cells.problems import Problem, Problems
from sparkdata.encoding.packer import gathered
from sparkdata.errors import DataError
from sparkdata.messages import Option
from sparkdata.model.arrays import NdArray, bounds, equal_runs
from sparkdata.model.bad_row import BadRow
from sparkdata.model.encoded import Encoded
from sparkdata.model.kinds.base import Varying, concatenated
from sparkdata.model.notices import Notice, merged
from sparkdata.model.slots import Slot

# Arrays that go with the rows until they are grouped. No user's array has these names.
PARTITION, CLASS_IDS = Slot("extras", ""), Slot("labels", "")

MAX_PARTITIONS = 10_000  # of one job: 27 years of days
_BUFFER_BYTES, _BAD_ROW_BYTES = 32 << 20, 2000
_NO_NAME = "expected a value that names the row's partition, found none."


def check_partition_count(column: str, count: int) -> None:
    if count > MAX_PARTITIONS:
        raise DataError(
            Option("partition_by", column),
            f" gives more than {MAX_PARTITIONS:,} partitions, each with files of its own. Choose a "
            "column with fewer values, such as a day, or export part of the rows at a time.",
        )


class PartitionNames:
    """Numbers the partitions of one task as they appear. 0 is for rows that name none."""

    def __init__(self, column: str) -> None:
        self.column = column
        self.names: list[str | None] = [None]
        self._numbers: dict[bytes | None, int] = {None: 0}

    def numbers(self, values: pa.Array, problems: Problems) -> NdArray:
        texts, indices = distinct_texts(values, as_written=True)
        found = map(self._number, texts.cast(pa.large_binary()).to_pylist())
        numbers = np.fromiter(found, np.uint16, len(texts))[indices]
        problems.append(Problem(np.flatnonzero(numbers == 0), lambda _: _NO_NAME))
        return numbers

    def placed(self, rows: Sequence[BadRow], numbers: NdArray) -> list[BadRow]:
        pairs = zip(rows, numbers.tolist(), strict=True)
        return [replace(row, partition=self.names[number]) for row, number in pairs]

    def _number(self, text: bytes | None) -> int:
        if text and text not in self._numbers:
            check_partition_count(self.column, len(self.names))
            with suppress(UnicodeDecodeError):
                self.names.append(text.decode())
                self._numbers[text] = len(self.names) - 1
        return self._numbers.get(text, 0)


def grouped(
    parts: Iterable[Encoded], names: PartitionNames, num_classes: int, skips_bad_rows: bool
) -> Iterator[Encoded]:
    """Long runs of one partition each, whose rows keep their order.

    Rows pass straight through while they come partition by partition. From the first that does
    not, they wait for the end of the input, on disk if they are many.
    """
    notices: list[Notice] = []
    last, is_sorted = 0, True
    with SpooledTemporaryFile(1) as file:  # which is made at the first write
        waiting = _SortBuffer(file, names)

        def encoded(name: str | None, arrays: dict[Slot, Any], bad: list[BadRow]) -> Encoded:
            ids = arrays.pop(CLASS_IDS, None)
            counts = None if ids is None else class_counts(ids, num_classes)
            return Encoded(arrays, part.container, bad, counts, partition=name)

        for part in parts:
            if part.bad_rows and not skips_bad_rows:
                yield Encoded({}, part.container, part.bad_rows)  # for the writer to refuse
            notices = merged([*notices, *part.notices])
            rows: dict[Slot, Any] = dict(part.arrays)
            numbers = np.append(last, rows[PARTITION])
            is_sorted = is_sorted and bool((numbers[1:] >= numbers[:-1]).all())
            last, has_rows = numbers[-1], len(numbers) > 1
            waiting.add(rows if has_rows and not is_sorted else {}, part.bad_rows)
            for name, arrays in _runs(rows, names) if has_rows and is_sorted else ():
                yield encoded(name, arrays, [])
        for name, arrays, bad_rows in waiting.by_partition():
            yield encoded(name, arrays, bad_rows)
        if notices:
            yield Encoded({}, part.container, notices=notices)


def class_counts(ids: Any, num_classes: int) -> NdArray:
    return np.bincount(ids.used_values if isinstance(ids, Varying) else ids, minlength=num_classes)


class _SortBuffer:
    """One buffer for all partitions. When it is full, it is sorted into a temporary file."""

    def __init__(self, file: IO[bytes], names: PartitionNames) -> None:
        self._file, self._names = file, names
        self._parts: list[dict[Slot, Any]] = []
        self._bad_rows: dict[str | None, list[BadRow]] = defaultdict(list)
        self._size = 0
        self._offsets: dict[str | None, array[int]] = defaultdict(partial(array, "q"))

    def add(self, arrays: dict[Slot, Any], bad_rows: Sequence[BadRow]) -> None:
        # A column may be sparse in one part and dense in the next, and those cannot be joined.
        first = self._parts[0] if self._parts else arrays
        is_unlike = any(type(each) is not type(first[slot]) for slot, each in arrays.items())
        if is_unlike or self._size >= _BUFFER_BYTES:
            self._spill()
        if arrays:
            self._parts.append(arrays)
        for row in bad_rows:
            self._bad_rows[row.partition].append(row)
        self._size += sum(each.nbytes for each in arrays.values()) + len(bad_rows) * _BAD_ROW_BYTES

    def by_partition(self) -> Iterator[tuple[str | None, dict[Slot, Any], list[BadRow]]]:
        held = self._sorted()
        for name in self._names.names:
            for offset in self._offsets.get(name, ()):
                self._file.seek(offset)
                yield pickle.load(self._file)
            if name in held:
                yield name, *held[name]

    def _spill(self) -> None:
        for name, (arrays, bad_rows) in self._sorted().items():
            self._offsets[name].append(self._file.tell())
            own = {s: a.copy() if isinstance(a, Varying) else a for s, a in arrays.items()}
            pickle.dump((name, own, bad_rows), self._file, pickle.HIGHEST_PROTOCOL)

    def _sorted(self) -> dict[str | None, tuple[dict[Slot, Any], list[BadRow]]]:
        """Empties the buffer."""
        parts, bad_rows = self._parts, self._bad_rows
        self._parts, self._bad_rows, self._size = [], defaultdict(list), 0
        runs: dict[str | None, dict[Slot, Any]] = {}
        if parts:
            order = np.argsort(np.concatenate([part[PARTITION] for part in parts]), kind="stable")
            whole = {s: _taken([part.pop(s) for part in parts], order) for s in list(parts[0])}
            runs = dict(_runs(whole, self._names))
        return {name: (runs.get(name, {}), bad_rows[name]) for name in {*runs, *bad_rows}}


def _taken(parts: list[Any], rows: NdArray) -> Any:
    """Through Arrow: `Varying.take` would need an index of 8 bytes for each byte of text."""
    whole = concatenated(parts) if isinstance(parts[0], Varying) else np.concatenate(parts)
    parts.clear()
    if not isinstance(whole, Varying):
        return whole.take(rows, axis=0)
    taken = {
        name: gathered(np.ascontiguousarray(getattr(whole, name).T), whole.offsets, rows).T
        for name in whole._ALIGNED
    }
    return replace(whole, offsets=bounds(whole.lengths[rows]), **taken)


def _runs(
    arrays: dict[Slot, Any], names: PartitionNames
) -> Iterator[tuple[str | None, dict[Slot, Any]]]:
    numbers = arrays.pop(PARTITION)
    for start, stop in equal_runs(numbers):
        yield names.names[numbers[start]], {s: each[start:stop] for s, each in arrays.items()}
