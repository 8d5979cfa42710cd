"""What one attempt at a task does: it writes shards under its own uid, and publishes nothing."""

import json
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Self, TypeVar

import numpy as np

from sparkdata.codec.compact.writing import encode_compact
from sparkdata.codec.dataset_file import encode_file
from sparkdata.codec.primitives import Buffer
from sparkdata.codec.trailer import trailer_digest
from sparkdata.codec.versioning import checksum
from sparkdata.errors import DataError, SetupError, StorageError
from sparkdata.exports.log.commit import RejectedFile, Shard, loaded_size
from sparkdata.exports.log.folder import ExportFolder, new_uid
from sparkdata.exports.log.layout import DL4J, Layout
from sparkdata.exports.log.partitions import Counts, PartitionName, counts_of
from sparkdata.messages import Option
from sparkdata.model.arrays import NdArray
from sparkdata.model.bad_row import BadRow
from sparkdata.model.batching import rebatch
from sparkdata.model.encoded import Encoded
from sparkdata.model.joining import regroup
from sparkdata.model.kinds.base import AnyArray
from sparkdata.model.memory import SMALLER_OR_COMPACT
from sparkdata.model.notices import Notice, merged
from sparkdata.model.packed import count_tokens
from sparkdata.model.padding import padded, trimmed
from sparkdata.model.schema import (
    Schema,
    by_slot,
    infer_schema,
    pad_values,
    unify,
    with_zeros_stored,
)
from sparkdata.model.slots import Container, Slot, container_of
from sparkdata.storage.location import Location

T = TypeVar("T")

_REJECTED_FILE_BYTES = 8 << 20
_SAMPLE_BYTES = 256 << 10
_LARGE_SHARD_BYTES = 4 << 20
MIXED_DATASETS = "The DataSets of one export must have the same arrays, but these differ:"


class JobEndedError(StorageError):
    """The job is over, so there is no point in another attempt."""


@dataclass(frozen=True)
class Ticket:
    """All that a task needs to write for a job."""

    root: Location
    job_id: str
    schema: Schema | None = None  # None: as the DataSets have it
    batch_size: int | None = None
    shard_bytes: int | None = None  # with neither size, each part becomes one shard as it is
    skip_bad_rows: bool = False
    layout: Layout = DL4J
    weighs_compact: bool = False  # estimate what DL4J's shards would take in the compact layout
    bytes_before: int = 0  # of the task's earlier partitions: a large export needs no small blocks
    # Adds to a schema what only a shard's arrays can tell.
    complete_schema: Callable[[Schema, Mapping[Slot, Any]], Schema] | None = None


@dataclass
class Written:
    shards: list[Shard] = field(default_factory=list)
    rejected: list[RejectedFile] = field(default_factory=list)
    schema: Schema | None = None
    class_counts: Counts = None  # None if any shard's labels are not classes
    first_bad_row: str | None = None
    notices: list[Notice] = field(default_factory=list)
    layout: Layout = DL4J
    compact_share: float = 1  # of the shards' size, if the ticket asked for it
    partition: PartitionName = None


def write_attempt(ticket: Ticket, parts: Iterable[Encoded]) -> Written:
    """Holds one shard at a time. Removes its files if it fails."""
    with _Attempt(ticket) as attempt:
        for arrays in _shard_rows(ticket, attempt.good_rows(parts)):
            attempt.write_shard(arrays)
            del arrays  # or two shards are in memory while the next one fills
        return attempt.finish()


def write_partitions(ticket: Ticket, parts: Iterable[Encoded]) -> list[Written]:
    """An attempt for each run of parts that share a partition. There is at least one."""
    results: list[Written] = []
    for _, own in groupby(parts, lambda part: part.partition):
        results.append(written := write_attempt(ticket, own))
        if size := sum(map(loaded_size, written.shards)):
            ticket = replace(ticket, weighs_compact=False, bytes_before=ticket.bytes_before + size)
    share = min((written.compact_share for written in results), default=1)
    return [replace(each, compact_share=share) for each in results] or [write_attempt(ticket, [])]


def screen_attempt(
    ticket: Ticket, parts: Iterable[Encoded], send: Callable[[Encoded], Iterable[T]]
) -> Generator[T, None, Written]:
    """As write_attempt, but the good rows are for another task to write."""
    with _Attempt(ticket) as attempt:
        for arrays in attempt.good_rows(parts):
            assert attempt.container
            yield from send(Encoded(arrays, attempt.container, partition=attempt.partition))
        return attempt.finish()


def _add_counts(first: NdArray | None, second: NdArray | None) -> NdArray | None:
    if first is None or second is None or first.shape != second.shape:
        return None
    return np.asarray(first + second)


class _Attempt:
    def __init__(self, ticket: Ticket) -> None:
        self._ticket = ticket
        self._folder = ExportFolder(ticket.root)
        self._uid = new_uid(ticket.job_id)
        self._files: list[Location] = []
        self._flusher = ThreadPoolExecutor(1, "sparkdata-flush")
        self._flushes: list[Future[None]] = []
        self._written = Written(schema=ticket.schema, layout=ticket.layout)
        if ticket.schema and not ticket.layout.is_compact:
            self._written.schema = with_zeros_stored(ticket.schema)
        self.container: Container | None = None
        self.partition: PartitionName = None
        self._counts: NdArray | None = None
        self._bad_lines = bytearray()

    def __enter__(self) -> Self:
        self._check_job_is_open()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._flusher.shutdown(cancel_futures=True)
        if error is not None:
            with suppress(StorageError):  # the driver sweeps up as well
                for location in self._files:
                    location.delete()
        # Bad input dooms the job, so the tasks that are yet to run need not do their work.
        if isinstance(error, DataError):
            with suppress(StorageError):
                self._folder.end_job(self._ticket.job_id)

    def finish(self) -> Written:
        self._write_rejected()
        for flush in self._flushes:
            flush.result()  # Linux reports a lost write only once, so the commit would not hear
        if self._counts is not None:
            self._written.class_counts = counts_of(self._counts)
        return replace(self._written, partition=self.partition)

    def good_rows(self, parts: Iterable[Encoded]) -> Iterator[Mapping[Slot, AnyArray]]:
        written = self._written
        for part in parts:
            self.partition = part.partition
            written.notices = merged([*written.notices, *part.notices])
            if part.bad_rows:
                self._reject(part.bad_rows)
            self.container = self.container or part.container
            if self.container != part.container:
                raise DataError("One export cannot hold both DataSets and MultiDataSets.")
            if part.class_counts is not None:
                self._counts = part.class_counts + (0 if self._counts is None else self._counts)
            if any(map(len, part.arrays.values())):
                yield part.arrays

    def _reject(self, rows: Sequence[BadRow]) -> None:
        if not self._ticket.skip_bad_rows:
            advice = " Fix the row, or pass ", Option("on_bad_row", "skip"), "."
            raise DataError(rows[0].message, *(advice if rows[0].blames_row else ()))
        self._written.first_bad_row = self._written.first_bad_row or rows[0].message
        for row in rows:
            self._bad_lines += json.dumps(row.to_json(), default=str).encode() + b"\n"
        if len(self._bad_lines) >= _REJECTED_FILE_BYTES:
            self._write_rejected()

    def _write_rejected(self) -> None:
        if lines := self._bad_lines:
            name = f"rejected_{self._uid}_{len(self._written.rejected)}.jsonl"
            self._write(self._folder.rejected / name, [lines])
            file = RejectedFile(name, lines.count(b"\n"), len(lines), checksum(lines))
            self._written.rejected.append(file)
            self._bad_lines = bytearray()

    def write_shard(self, arrays: Mapping[Slot, Any]) -> None:
        written, schema, layout = self._written, self._ticket.schema, self._ticket.layout
        assert self.container
        if schema is None:
            schema = infer_schema(arrays, self.container)
            written.schema = unify(written.schema or schema, schema, MIXED_DATASETS)
            counts = _one_hot_counts(arrays)
            self._counts = _add_counts(self._counts, counts) if written.shards else counts
            arrays = trimmed(arrays, schema) if layout.is_compact else arrays
        elif complete := self._ticket.complete_schema:
            written.schema = complete(written.schema or schema, arrays)
        if layout.is_compact:
            before = self._ticket.bytes_before
            encoded = encode_compact(arrays, self.container, layout.compression, before)
        else:
            time_axes = {slot: array.time_axis for slot, array in by_slot(schema).items()}
            encoded = encode_file(arrays, self.container, time_axes)
            if self._ticket.weighs_compact and not written.shards:
                written.compact_share = _compact_share(arrays, schema)
        name = f"dataset_{self._uid}_{len(written.shards)}.bin"
        self._write(file := self._folder.root / name, encoded.parts)
        rows, size = len(next(iter(arrays.values()))), sum(map(len, encoded.parts))
        if size >= _LARGE_SHARD_BYTES:  # or the disk would be idle until the commit flushes all
            with suppress(RuntimeError):  # pools refuse work while the interpreter exits
                self._flushes.append(self._flusher.submit(file.flush))
        digest = trailer_digest(encoded.parts[-1])
        facts = encoded.rows_per_block, digest, encoded.loaded_size, count_tokens(arrays)
        written.shards.append(Shard(name, rows, size, *facts))

    def _write(self, location: Location, parts: Sequence[Buffer]) -> None:
        self._files.append(location)
        location.write(parts, self._folder.staging)
        self._check_job_is_open()  # at once: Spark soon kills the tasks of a job that failed

    def _check_job_is_open(self) -> None:
        """The driver removes the marker before it sweeps, so a late attempt sweeps for itself."""
        if self._folder.open_marker(self._ticket.job_id).stat():
            return
        root = self._folder.root
        if root.is_local and not self._folder.identity.stat():
            raise SetupError(
                f"An executor cannot see the folder {root} that the driver made: a plain path is "
                "each machine's own disk. Write to s3://, hdfs:// or a mount that all share."
            )
        raise JobEndedError(f"The job that was writing to {root} has ended, or gc removed it.")


def _shard_rows(
    ticket: Ticket, parts: Iterable[Mapping[Slot, AnyArray]]
) -> Iterable[Mapping[Slot, AnyArray]]:
    """Padded, but for a compact export whose schema is known."""
    rows, max_bytes, is_compact = (
        ticket.batch_size,
        ticket.shard_bytes or 0,
        ticket.layout.is_compact,
    )
    if is_compact and ticket.schema:
        return regroup(parts, ticket.schema, rows, max_bytes)
    if not (rows or max_bytes):
        return (padded(part, SMALLER_OR_COMPACT) for part in parts)
    pads = pad_values(ticket.schema) if ticket.schema else None
    return rebatch(
        parts,
        rows=rows,
        max_bytes=max_bytes,
        pad_values=pads,
        for_writing=not is_compact,
        remedy=SMALLER_OR_COMPACT,
    )


def _compact_share(arrays: Mapping[Slot, NdArray], schema: Schema) -> float:
    """From rows spread over the shard."""
    step = sum(array.nbytes for array in arrays.values()) // _SAMPLE_BYTES + 1
    sample = {slot: a[::step].astype(a.dtype.newbyteorder("=")) for slot, a in arrays.items()}
    encoded = encode_compact(trimmed(sample, schema), container_of(schema), None)
    return sum(map(len, encoded.parts[:-1])) / sum(array.nbytes for array in sample.values())


def _one_hot_counts(arrays: Mapping[Slot, NdArray]) -> NdArray | None:
    labels = [array for slot, array in arrays.items() if slot.role == "labels"]
    if len(labels) != 1 or labels[0].ndim != 2 or labels[0].shape[1] < 2:
        return None
    ones = labels[0] == 1
    if np.count_nonzero(labels[0]) != len(ones) or not ones.any(axis=1).all():
        return None
    return np.asarray(ones.sum(axis=0))
