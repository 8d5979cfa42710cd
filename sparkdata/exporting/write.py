"""One write from any source: plan, run the tasks, commit."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from sparkdata.dl4j.labels import with_reader_classes
from sparkdata.dl4j.readers.base import RecordReader
from sparkdata.dl4j.readers.tables import open_table
from sparkdata.encoding.encoder import Encoder
from sparkdata.encoding.encoding import Encoding
from sparkdata.encoding.options import EncodingOptions
from sparkdata.encoding.partitioning import check_partition_count
from sparkdata.encoding.planning.plan import EncodingPlan, plan_encoding
from sparkdata.errors import DataError, UsageError
from sparkdata.exporting.advice import advise
from sparkdata.exporting.datasets import dataset_parts, with_channel_orders
from sparkdata.exporting.files import FileSource, takes_all_columns
from sparkdata.exporting.memory import TableSource
from sparkdata.exporting.request import Request, not_for_datasets
from sparkdata.exporting.reruns import DriverJob
from sparkdata.exporting.runner import DataSets, NoRowsError, Source, Spark, is_distributed
from sparkdata.exporting.threads import Threads
from sparkdata.exports.log.commit import ReplayKey
from sparkdata.exports.log.encodings import IdsForgottenError, IdsTakenError
from sparkdata.exports.log.layout import Layout
from sparkdata.exports.log.log import Log
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.exports.write.job import Job
from sparkdata.exports.write.publish import Mode, added_to, publish
from sparkdata.exports.write.writer import Ticket, Written, write_attempt, write_partitions
from sparkdata.messages import Option, printable, quoted
from sparkdata.model.notices import warn_of
from sparkdata.model.schema import by_slot
from sparkdata.sources.opening import open_paths
from sparkdata.sources.table import TableInfo

_LOST_RACES = 20

logger = logging.getLogger(__name__)


class Write:
    """Building one refuses what can be refused before any row is written."""

    def __init__(
        self,
        data: Any,
        request: Request,
        mode: Mode,
        current: Snapshot | None,
        spark: Callable[[Any], Spark],
        prefers_spark: bool = True,
    ) -> None:
        """`spark` is called with the data if Spark is needed, or preferred for files."""
        self._request, self._mode = request, mode
        self._anew = partial(Write, data, request, mode, spark=spark, prefers_spark=prefers_spark)
        self._make_spark = partial(spark, data)
        self._appended_to = current = added_to(mode, current)
        request.layout_for(None, current)
        like, facts = request.like and request.like.fixed(), request.like_facts
        digest = current.head.encoding if current else None
        self._stored = stored = Log(request.root).encodings.load(digest) if digest else None
        if stored:
            like = like.forgetting_as(stored.encoding) if like else stored.encoding
        if current:
            facts = {**facts, **current.head.source_facts}
        self._source = source = self._open(data, like, prefers_spark)
        self._facts, self._spark_shuffles = dict(facts), bool(request.shuffle)
        self.plan: EncodingPlan | None = None
        self.table = table = source.table if isinstance(source, Source) else None
        if isinstance(source, DataSets):
            return
        columns, schema = request.columns, source.schema if source else data
        if table:
            for line in () if request.line_table else table.info.description:
                logger.info("%s", printable(line))
            columns = _with_reader_label(columns, table.info, like)
            if like:
                table.adopt(facts)
            schema = table.info.schema
            self._facts |= table.info.facts
        if isinstance(source, FileSource):
            if not like and columns.classes != request.columns.classes:
                source.check_classes()
            if source.shuffle_files(request.shuffle, request.seed):
                self._spark_shuffles = False
            elif request.shuffle:
                source.runner = self._spark
        kept = by_slot(current.head.schema) if current else None
        self.plan = plan_encoding(columns, schema, like, kept, facts)
        _check_partition(request.partition, schema, current)
        self._facts |= self.plan.facts
        if isinstance(source, FileSource):
            self.plan = self.plan.with_texts_seen(source.first_chunk, not request.skip_bad_rows)

    def run(self, replay_key: ReplayKey | None = None, is_stream: bool = False) -> Snapshot:
        """Begins again if another job has meanwhile taken or retired ids that its rows have."""
        lost = IdsForgottenError if self._request.like else IdsTakenError
        write = self
        for _ in range(_LOST_RACES):
            try:
                return write._run(replay_key, is_stream)
            except lost:
                if isinstance(self._source, Source) and self._source.is_used_up:
                    raise
            write = self._anew(Log(self._request.root).latest())
        return write._run(replay_key, is_stream)

    def _run(self, replay_key: ReplayKey | None, is_stream: bool) -> Snapshot:
        source, encoder, encoding = self._source, None, None
        assert source
        if not is_stream:  # this starts Spark, if it is needed, before anything is stored
            is_handed_over = self._spark_shuffles and not isinstance(source.runner, Spark)
            shuffling = f", and shuffling {self._spark.description}" if is_handed_over else ""
            logger.info("Exporting %s%s", source.runner.description, shuffling)
        if self.plan and isinstance(source, Source):
            encoder = source.fit(self.plan if is_stream else self.plan.growing())
            encoding = encoder.encoding
            if isinstance(source, FileSource):
                source.refuse_local_times(encoding)
            self._request.layout_for(encoding.schema, self._appended_to)
        with self.open_job() as job:
            ticket = self.ticket(job, encoding)
            results = self._write(source, ticket, encoder, is_stream)
            results = results or [write_attempt(ticket, [])]  # an empty source has no task
            return self.commit(job, results, encoding, replay_key, is_stream)

    def open_job(self) -> Job:
        return DriverJob(self._request.root, starts_afresh=self._mode in ("error", "overwrite"))

    def ticket(self, job: Job, encoding: Encoding | None) -> Ticket:
        return self._request.ticket(job, encoding.schema if encoding else None, self._appended_to)

    def commit(
        self,
        job: Job,
        results: list[Written],
        encoding: Encoding | None,
        replay_key: ReplayKey | None,
        is_stream: bool,
    ) -> Snapshot:
        request = self._request
        _check_rows(results, request, is_stream, self._mode)
        if (column := request.columns.partition_by) is not None:
            check_partition_count(column, len({each.partition for each in results} - {None}))
            results = _with_rejected_placed(results, self._mode, self._appended_to)
        if column is not None and not any(each.shards or each.rejected for each in results):
            snapshot = job.log.latest()  # there is no partition to swap
        else:
            stated = replay_key, self._facts, request.partition
            snapshot = publish(job, results, self._mode, encoding, *stated, self._stored)
        if snapshot is None:
            raise NoRowsError("There are no rows to export.")
        opening = self.table.info.notices if self.table else ()
        warn_of([*opening, *(each for result in results for each in result.notices)], 5)
        advise(results, request.batch_size, self._source)
        return snapshot

    @cached_property
    def _spark(self) -> Spark:
        return self._make_spark()

    def _write(
        self, source: Source | DataSets, ticket: Ticket, encoder: Encoder | None, is_stream: bool
    ) -> list[Written]:
        runner, seed, own = source.runner, self._request.seed, ticket
        if isinstance(source, DataSets):
            parts = source.partitions.through(partial(dataset_parts, ticket))
            parts = parts.counted(lambda part: len(next(iter(part.arrays.values()), ())))
        else:
            assert encoder
            rows = partial(encoder.rows, skips_bad_rows=ticket.skip_bad_rows)
            parts = source.counted(encoder.wanted).through(rows)
        with runner.progress("Exporting"):
            if self._spark_shuffles and isinstance(runner, Spark):
                return runner.shuffle(ticket, parts, seed, is_stream)
            if self._spark_shuffles:  # Spark reads the rows back, so they must keep their lengths
                layout = Layout("compact") if encoder else ticket.layout
                own = replace(ticket, batch_size=None, layout=layout)
            results = [each for task in parts.run(partial(write_partitions, own)) for each in task]
        if isinstance(source, DataSets) and source.channel_orders and results[0].schema:
            results[0].schema = with_channel_orders(results[0].schema, source.channel_orders)
        if not self._spark_shuffles:
            return results
        with self._spark.progress("Shuffling"):
            return self._spark.reshuffle(ticket, results, seed)

    def _open(
        self, data: Any, like: Encoding | None, prefers_spark: bool
    ) -> Source | DataSets | None:
        """None for a schema, whose rows Spark hands to the data source."""
        request, columns = self._request, self._request.columns
        if isinstance(data, pa.Schema):
            return None
        if isinstance(data, DataSets):
            if request.asks_for_encoding:
                raise not_for_datasets("this source gives DataSets")
            return data
        if isinstance(data, TableSource):
            if request.reader:
                raise UsageError(Option("reader"), " is for files and lines, not for tables.")
            data.takes_all_columns = takes_all_columns(columns, like)
            if request.shuffle:  # one task, whose shards are all shuffled together
                data.runner = Threads(1)
            return data
        reused = [c for array in like.schema.values() for c in array.columns] if like else []
        named = [*columns.named_columns, *reused]
        if is_distributed(data):
            return self._spark.open(data, request, named)
        if request.reader or isinstance(data, RecordReader):
            table = open_table(data, request.reader, request.storage_options, named)
        else:
            table = open_paths(data, request.storage_options, named)
        return FileSource(self._spark if prefers_spark else Threads(), table, columns, like)


def commit_no_rows(request: Request, mode: Mode, key: ReplayKey | None = None) -> Snapshot | None:
    """Empties what the mode swaps. A new export needs rows to learn its schema from."""
    log = Log(request.root)
    if mode not in ("replace", "overwrite") or not (current := log.latest()):
        return None
    if request.columns.partition_by is not None and mode == "replace":
        return current
    head = current.head
    digest = head.encoding if mode == "overwrite" else None
    stored = log.encodings.load(digest).encoding if digest else None
    with Job(request.root, starts_afresh=mode == "overwrite") as job:
        return publish(job, [], mode, stored, key, head.source_facts, request.partition)


def _with_reader_label(
    columns: EncodingOptions, table: TableInfo, like: Encoding | None
) -> EncodingOptions:
    if like and columns.num_classes is None:
        return columns
    if columns.label is None and columns.features is None:
        columns = replace(columns, label=table.default_label)
    return with_reader_classes(columns, table, like.classes if like else None)


def _check_partition(name: str | None, schema: pa.Schema, current: Snapshot | None) -> None:
    is_new = not current or name not in current.partition_rows
    if name and is_new and name.casefold() in map(str.casefold, schema.names):
        raise UsageError(
            Option("partition", name),
            " names a column, but a partition is one name for all of this job's rows, such as "
            '"2026-01-04". For a partition of each value, pass ',
            Option("partition_by", name),
            "; or choose another name.",
        )


def _with_rejected_placed(
    results: list[Written], mode: Mode, current: Snapshot | None
) -> list[Written]:
    """Bad rows neither make a partition nor empty one. Those that have none go with the first."""
    filled = dict.fromkeys(result.partition for result in results if result.shards)
    stored = dict.fromkeys(each.name for each in current.partitions) if current else {}
    first = next(iter(filled or stored), None)

    def placed(result: Written) -> Written:
        if result.partition in filled or not result.rejected:
            return result
        if not (result.partition and result.partition in stored):
            return replace(result, partition=first)
        if mode == "replace":
            name = quoted(result.partition)
            raise DataError(
                f"All new rows of partition {name} are bad. First: ", result.first_bad_row or ""
            )
        return result

    return list(map(placed, results))


def _check_rows(results: list[Written], request: Request, is_stream: bool, mode: Mode) -> None:
    for result in results:
        expected, counts = request.columns.num_classes, result.class_counts
        if isinstance(expected, int) and counts and counts.num_classes != expected:
            raise DataError(f"num_classes is {expected}, but the labels have {counts.num_classes}.")
    rejected = sum(file.num_rows for result in results for file in result.rejected)
    if any(result.shards for result in results):
        return
    if rejected:
        first = next(result.first_bad_row for result in results if result.first_bad_row)
        if is_stream:  # it must go on, but the options may be wrong for every batch
            logger.warning("Every row of a batch is bad, and is skipped. First: %s", first)
            return
        raise DataError(f"There are no rows to export: all {rejected:,} are bad. First: ", first)
    if mode == "replace":
        return
    cause = "none is in the subset" if request.columns.subset else "the source is empty"
    raise NoRowsError(f"There are no rows to export: {cause}.")
