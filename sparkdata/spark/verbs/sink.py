"""df.write and df.writeStream: the steps of export(), called by Spark one at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import chain
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import datasource
from pyspark.sql.types import StructType

from sparkdata.encoding.encoding import Encoding
from sparkdata.encoding.planning.plan import EncodingPlan, Survey
from sparkdata.errors import UsageError
from sparkdata.exporting.keywords import ExportKeywords
from sparkdata.exporting.request import make_request
from sparkdata.exporting.runner import NoRowsError
from sparkdata.exporting.write import Write, commit_no_rows
from sparkdata.exports.log.commit import ReplayKey
from sparkdata.exports.log.log import Log
from sparkdata.exports.write.job import Job
from sparkdata.exports.write.publish import Mode
from sparkdata.exports.write.writer import Written, write_attempt, write_partitions
from sparkdata.messages import Option, phrase, quoted
from sparkdata.sources.chunk import Chunk, Wanted
from sparkdata.spark.exporting.bundling import chunks_of_batches
from sparkdata.spark.exporting.runner import SparkRunner
from sparkdata.spark.exporting.sources import arrow_schema
from sparkdata.spark.jobs.failures import Refusal, result_or_refusal, results_or_raise
from sparkdata.spark.jobs.tasks import one_thread_per_task
from sparkdata.spark.streaming.replays import QUERY_ID, check_order, complete_by_column
from sparkdata.spark.verbs.option_texts import read_options

_StreamWriter: Any = getattr(datasource, "DataSourceStreamArrowWriter", object)  # from Spark 4.1
_NOT_HERE = {
    "mode": 'Say it with .mode("append") or .mode("overwrite").',
    "reader": "It is for files and lines: give those to sd.export().",
    "shuffle": "A data source cannot move rows: use sd.export(), or df.orderBy(rand(seed)).",
}


@dataclass
class _Report(datasource.WriterCommitMessage):
    job: Job
    outcome: list[Written] | Refusal
    query_id: str | None
    new_values: Survey  # that the export's vocabularies lack


class _Sink:
    def __init__(
        self, options: Mapping[str, str], folder: str, schema: StructType, overwrite: bool
    ) -> None:
        uri, given = read_options(options, folder, ExportKeywords)
        for name, advice in _NOT_HERE.items():
            if name in options and given[name]:
                raise UsageError(f'format("sparkdata") takes no option "{name}". {advice}')
        request = make_request(uri, given)
        current = Log(request.root).latest()
        mode: Mode = "append"
        if overwrite:
            is_by_column = request.columns.partition_by is not None
            if is_by_column and isinstance(self, StreamSink):
                raise complete_by_column()
            mode = "replace" if is_by_column or request.partition else "overwrite"
        if mode == "overwrite" and current and any(current.partition_rows):
            raise UsageError(  # Spark drops an option that is None, so it may have been meant
                f'{current.root} has partitions, and "overwrite" with no option "partition" would '
                'end them all. Name one; or, to end all, call sd.export(..., mode="overwrite").'
            )
        self._request, self._mode = request, mode
        self._write = Write(arrow_schema(schema), request, mode, current, SparkRunner)
        assert self._write.plan
        self._plan: EncodingPlan = self._write.plan
        if names := self._plan.unfitted_names:
            raise UsageError(
                'format("sparkdata") sees each row once, so it cannot first find the classes, '
                f"vocabulary or statistics of {', '.join(map(quoted, names))}. ",
                phrase(
                    "Give them up front ({classes}, {num_classes}, {}, ", Option("regression", True)
                ),
                phrase("hash_buckets=, a fixed fill), reuse another export's with {like}, "),
                "or call sd.export(), which makes that pass.",
            )

    @cached_property
    def _job(self) -> Job:
        return self._write.open_job()

    def write(self, iterator: Iterator[pa.RecordBatch]) -> _Report:
        one_thread_per_task()
        task = TaskContext.get()
        query_id = task.getLocalProperty(QUERY_ID) if task else None
        outcome = result_or_refusal(partial(self._attempt, new_values := Survey()), iterator)
        return _Report(self._job, outcome, query_id, new_values)

    def _surveyed(self, chunks: Iterator[Chunk], new_values: Survey) -> Iterator[Chunk]:
        """A stream stores new values as unseen, so only a batch write looks for them."""
        plan = self._plan.growing() if isinstance(self, BatchSink) else self._plan
        for chunk in chunks:
            if plan is not self._plan:
                new_values.merge(plan.survey([_only(plan.survey_wanted, chunk)]))
            yield chunk

    def _attempt(self, new_values: Survey, batches: Iterator[pa.RecordBatch]) -> list[Written]:
        chunks = self._surveyed(chunks_of_batches(filter(len, batches)), new_values)
        if (first := next(chunks, None)) is None:
            return [Written()]

        def propose() -> dict[str, Any]:
            plan = self._plan.with_texts_seen(lambda wanted: _only(wanted, first))
            return plan.finish(plan.survey([_only(plan.survey_wanted, first)])).encoding.to_json()

        if (agreed := self._job.agree_on_encoding(propose)) is None:  # the job has ended,
            return write_partitions(self._write.ticket(self._job, None), [])  # and this says why
        encoder = self._plan.settled_as(Encoding.from_json(agreed))
        wanted = (_only(encoder.wanted, chunk) for chunk in chain([first], chunks))
        ticket = self._write.ticket(self._job, encoder.encoding)
        return write_partitions(ticket, encoder.rows(wanted, ticket.skip_bad_rows))

    def _commit(self, reports: Sequence[Any], key: ReplayKey | None) -> None:
        with reports[0].job as job:
            results = list(chain(*results_or_raise(report.outcome for report in reports)))
            reduce(Survey.merge, (report.new_values for report in reports)).refuse_new_values(
                'format("sparkdata") sees each row once', "sd.export() can give them ids. "
            )
            agreed = job.agreed_encoding()
            encoding = Encoding.from_json(agreed) if agreed else None
            if encoding is None and not self._plan.survey_wanted:  # no rows, which may replace some
                encoding = self._plan.finish(None).encoding
                results = [write_attempt(self._write.ticket(job, encoding), [])]
            self._write.commit(job, results, encoding, key, is_stream=bool(key))


class BatchSink(_Sink, datasource.DataSourceArrowWriter):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._job = self._write.open_job()

    def commit(self, messages: Sequence[Any]) -> None:
        self._commit(messages, None)

    def abort(self, messages: Sequence[Any]) -> None:
        self._job.abandon()


class StreamSink(_Sink, _StreamWriter):  # type: ignore[misc]
    """Spark makes one for a batch's tasks, and another for its commit."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_job": self._job}  # only the first is pickled, and so opens a job

    def commit(self, messages: Sequence[Any], batchId: int) -> None:
        key = ReplayKey(messages[0].query_id, batchId)
        check_order(Log(self._request.root).latest(), key)
        try:
            self._commit(messages, key)
        except NoRowsError:
            commit_no_rows(self._request, self._mode, key)

    def abort(self, messages: Sequence[Any], batchId: int) -> None:
        if report := next(filter(None, messages), None):  # with none, gc finds the job
            report.job.abandon()


def _only(wanted: Wanted, chunk: Chunk) -> Chunk:
    return Chunk(chunk.table.select(list(wanted)))
