"""Shows how far a Spark job has got, and cancels it on Ctrl-C."""

import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from py4j.protocol import Py4JError
from pyspark import SparkContext
from pyspark.sql import SparkSession

from sparkdata.errors import follows_interrupt
from sparkdata.progress import followed
from sparkdata.spark.runtime.internals import input_rows, jobs_with_tag
from sparkdata.spark.runtime.session import is_connect


@contextmanager
def job_progress(session: SparkSession, activity: str) -> Iterator[None]:
    """Follows the jobs that this thread starts. Spark Connect shows its own progress."""
    if is_connect(session):
        yield
        return
    context, tag = session.sparkContext, uuid.uuid4().hex
    context.addJobTag(tag)
    try:
        with followed(activity, " tasks", partial(_state, context, tag)), _plain_interrupts():
            yield
    except BaseException as error:
        if not follows_interrupt(error):
            raise
        # py4j has the JVM close the interrupted connection, and the next may be closed with it.
        try:
            context.cancelJobsWithTag(tag)
        except Py4JError:
            context.cancelJobsWithTag(tag)
        if isinstance(error, Py4JError):
            raise KeyboardInterrupt from None
        raise
    finally:
        context.removeJobTag(tag)


@contextmanager
def _plain_interrupts() -> Iterator[None]:
    """pyspark's handler fails, and cancels nothing, while this thread is in a call to the JVM."""
    handler = signal.getsignal(signal.SIGINT)
    is_pysparks = getattr(handler, "__module__", "").startswith("pyspark")
    if not is_pysparks or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _state(context: SparkContext, tag: str) -> tuple[int, int, str] | None:
    """Spark counts only the rows that it reads itself."""
    tracker = context.statusTracker()
    try:
        jobs = map(tracker.getJobInfo, jobs_with_tag(context, tag))
        ids = {stage for job in jobs if job for stage in job.stageIds}
        stages = list(filter(None, map(tracker.getStageInfo, ids)))
        rows = sum(input_rows(context, stage.stageId) for stage in stages)
    except Py4JError:  # the job must run all the same
        return None
    done, total = sum(s.numCompletedTasks for s in stages), sum(s.numTasks for s in stages)
    return done, total, f"{rows:,} rows read" if rows else ""
