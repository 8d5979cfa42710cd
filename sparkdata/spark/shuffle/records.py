"""Rows as the records that Spark sorts, by `partition`, `key` and then `mark`.

Spark hands Python 10,000 records at a time whatever their size, so a long row is several. They
share its random key, their marks ascend, and only the last has its form.
"""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from sparkdata.encoding.buffers import take
from sparkdata.model.arrays import NdArray, bounds, equal_runs, joined_ranges, splitmix64
from sparkdata.model.encoded import Encoded
from sparkdata.model.kinds.base import concatenated, row_sizes
from sparkdata.model.kinds.blobs import Blobs
from sparkdata.spark.shuffle.row_bytes import as_binary, as_blobs, from_rows, to_rows

RECORD = "key long, mark long, form binary, data binary, partition string"

_REPORT = b"report"  # in place of a form
_BATCHES_IN_A_SHARD, _BATCH_RECORDS, _SMALLEST_RECORD = 8, 10_000, 512


@dataclass
class Sender:
    """Makes the records of one attempt at one partition."""

    key: int
    shard_bytes: int
    checksum: int = 0  # of the marks, which depend on the rows and on their order
    _rows: int = 0

    def records(self, part: Encoded) -> Iterator[pa.RecordBatch]:
        longest = max(_SMALLEST_RECORD, self.shard_bytes // _BATCHES_IN_A_SHARD // _BATCH_RECORDS)
        sizes = np.sum([row_sizes(array) for array in part.arrays.values()], axis=0)
        batches = bounds(sizes + _SMALLEST_RECORD)[:-1] // (longest * _BATCH_RECORDS)
        for start, stop in equal_runs(batches):
            arrays = {slot: array[start:stop] for slot, array in part.arrays.items()}
            yield self._cut(*to_rows(arrays, part.container), longest, part.partition)

    def report(self, content: object) -> pa.RecordBatch:
        """A record for the driver. It travels with the rows, so a failed attempt's is lost."""
        keys = np.array([self.key], np.uint64)
        return _batch(keys, keys, pa.array([_REPORT]), pa.array([pickle.dumps(content)]), None)

    def _cut(self, form: bytes, rows: Blobs, longest: int, partition: str | None) -> pa.RecordBatch:
        counts = np.maximum(1, -(-rows.lengths // longest))
        starts = np.repeat(rows.offsets[:-1], counts) + joined_ranges(0, counts) * longest
        data = replace(rows, offsets=np.append(starts, rows.offsets[-1]))
        is_last = np.zeros(len(data), np.int64)
        is_last[counts.cumsum() - 1] = 1
        first = (self.key + self._rows) % 2**64
        keys = splitmix64(np.arange(len(rows), dtype=np.uint64) + np.uint64(first)).repeat(counts)
        digest = xxhash.xxh3_64_intdigest(rows.used_values.data, first) >> 2
        marks = np.arange(len(data), dtype=np.uint64) + np.uint64(digest)
        self._rows += len(rows)
        self.checksum += _checksum(marks)
        return _batch(keys, marks, take(pa.array([b"", form]), is_last), as_binary(data), partition)


@dataclass
class Receiver:
    checksum: int = 0
    reports: list[Any] = field(default_factory=list)

    def parts(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Encoded]:
        for name, own in groupby(_by_partition(batches), itemgetter(0)):
            for part in self._parts(batch for _, batch in own):
                yield replace(part, partition=name)

    def _parts(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Encoded]:
        begun: list[Blobs] = []  # of a row that a later batch ends
        for batch in batches:
            encoded = batch["form"].dictionary_encode()
            forms, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
            data, marks = as_blobs(batch["data"]), batch["mark"].to_numpy().view(np.uint64)
            is_row = np.array([form != _REPORT for form in forms])[codes]
            self.checksum += _checksum(marks[is_row])
            ends = np.flatnonzero(np.array(list(map(bool, forms)))[codes]) + 1
            rows, codes = replace(data, offsets=data.offsets[np.append(0, ends)]), codes[ends - 1]
            if begun and len(rows):
                whole = concatenated([*begun, rows[:1]])
                yield from self._decoded(
                    replace(whole, offsets=whole.offsets[[0, -1]]), forms, codes[:1]
                )
                begun, rows, codes = [], rows[1:], codes[1:]
            if len(rows):
                yield from self._decoded(rows, forms, codes)
            if len(rest := data[ends.max(initial=0) :]):
                begun.append(rest.copy())

    def _decoded(self, rows: Blobs, forms: list[bytes], codes: NdArray) -> Iterator[Encoded]:
        """All rows of one form at once, and then handed on in their order."""
        decoded: dict[int, Encoded] = {}
        for code in np.unique(codes).tolist():
            chosen = np.flatnonzero(codes == code)
            own = rows if len(chosen) == len(rows) else as_blobs(take(as_binary(rows), chosen))
            if forms[code] == _REPORT:
                self.reports += map(pickle.loads, own.dense())
            else:
                decoded[code] = from_rows(forms[code], own)
        given = dict.fromkeys(decoded, 0)
        for start, stop in equal_runs(codes):
            if part := decoded.get(code := int(codes[start])):
                run = slice(given[code], given[code] + stop - start)
                given[code] = run.stop
                yield Encoded({s: array[run] for s, array in part.arrays.items()}, part.container)


def add_up(checksums: Iterable[int]) -> int:
    return sum(checksums) % 2**64


def _checksum(marks: NdArray) -> int:
    return int(splitmix64(marks).sum())


def _by_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str | None, pa.RecordBatch]]:
    for batch in filter(len, batches):
        names = batch["partition"]
        for start, stop in equal_runs(names.dictionary_encode("encode").indices.to_numpy()):
            yield names[start].as_py(), batch[start:stop]


def _batch(
    keys: NdArray, marks: NdArray, forms: pa.Array, data: pa.Array, partition: str | None
) -> pa.RecordBatch:
    columns = [keys.view(np.int64), marks.view(np.int64), forms, data.cast(pa.binary())]
    names = pa.repeat(pa.scalar(partition, pa.string()), len(keys))
    return pa.record_batch([*columns, names], ["key", "mark", "form", "data", "partition"])
