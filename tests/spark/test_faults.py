"""Tasks fail, are retried and race. Each test ends by comparing row ids with the source."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import pytest
from py4j.clientserver import ClientServerConnection
from py4j.protocol import Py4JNetworkError
from pyspark import SparkContext, TaskContext
from pyspark.sql.functions import udf

import sparkdata as sd
from tests.support.exports import row_ids
from tests.support.tables import shard_names
from tests.support.waiting import wait_until
from tests.support.writers import (
    DATA_SOURCE,
    WRITERS,
    assert_each_once,
    bare_datasets,
    export_rdd,
    export_shuffled,
)

every_writer = pytest.mark.parametrize("write", [*WRITERS, export_shuffled])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def first_time(flag):
    try:
        flag.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def ids(spark, count=40):
    return spark.sparkContext.parallelize(range(count), 2)


def shuffle_files(spark):
    return set(Path(spark.conf.get("spark.local.dir")).rglob("shuffle_*.data"))


@every_writer
def test_a_task_fails_after_its_first_shard(spark, out, tmp_path, write):
    flag = tmp_path / "failed"

    def flaky(i):
        if i == 32 and first_time(flag):
            raise OSError("injected")
        return i

    write(ids(spark).map(flaky), out)
    assert flag.exists()
    assert_each_once(out, range(40))


@every_writer
def test_an_upstream_udf_fails_mid_partition(spark, out, tmp_path, write):
    """The task downstream sees a clean end of input, and finishes its part."""
    flag = tmp_path / "failed"

    def flaky(i):
        if i == 390 and first_time(flag):
            raise OSError("injected")
        return i

    frame = spark.range(400, numPartitions=2).select(udf(flaky, "long", useArrow=False)("id"))
    write(frame.rdd.map(lambda row: row[0]), out)
    assert flag.exists()
    assert_each_once(out, range(400))


@every_writer
def test_a_shuffle_fetch_fails_mid_partition(spark, out, write):
    before = shuffle_files(spark)
    shuffled = spark.range(200, numPartitions=4).repartition(2, "id").rdd.map(lambda row: row[0])
    assert shuffled.count() == 200
    lost = max(shuffle_files(spark) - before)
    lost.unlink()
    write(shuffled, out)
    assert len(shuffle_files(spark) - before) >= 4, "the map task ran again"
    assert_each_once(out, range(200))


@every_writer
def test_a_retry_yields_other_rows(spark, out, write):
    def unstable(partition):
        if TaskContext.get().attemptNumber() == 0:
            yield from range(1000, 1017)
            raise OSError("injected")
        yield from partition

    write(ids(spark).mapPartitions(unstable), out)
    assert_each_once(out, range(40))


@every_writer
def test_a_job_fails_for_good_and_is_run_again(spark, out, write):
    def broken(i):
        if i == 39:
            raise OSError("the source is gone")
        return i

    with pytest.raises(Exception, match="the source is gone") as failure:
        write(ids(spark).map(broken), out)
    if write.__name__.startswith("export"):
        assert failure.type is sd.WorkerError
        assert str(failure.value) == "The Spark job failed: OSError: the source is gone"
    with pytest.raises(sd.NotFoundError):
        sd.open_export(out)
    wait_until(lambda: not shard_names(out))
    write(ids(spark), out)
    assert_each_once(out, range(40))


@pytest.mark.parametrize("write", [export_rdd, bare_datasets, DATA_SOURCE])
def test_two_live_attempts_of_one_partition(spark, out, tmp_path, write):
    """A fetch failure restarts the stage while one of its tasks is still running."""
    before = shuffle_files(spark)
    pairs = spark.sparkContext.parallelize(range(40), 2).map(lambda i: (i % 3, i))
    shuffled = pairs.partitionBy(3, int).values()
    assert shuffled.count() == 40
    lost = shuffle_files(spark) - before
    waiting, again = tmp_path / "waiting", tmp_path / "again"
    fetched, overlapped = tmp_path / "fetched", tmp_path / "overlapped"

    def lingering(index, partition):
        rows = list(partition)
        if index == 1:  # holds the other slot, so that partition 2 starts after the loss
            fetched.touch()
            wait_until(waiting.exists)
        yield from rows[:10]
        if index == 0 and not waiting.exists():
            wait_until(fetched.exists)
            for path in lost:
                path.unlink()
            waiting.touch()
            wait_until(again.exists)
            overlapped.touch()
        elif index == 0:
            again.touch()
            wait_until(overlapped.exists)
        yield from rows[10:]

    write(shuffled.mapPartitionsWithIndex(lingering), out)
    assert overlapped.exists()
    assert sorted(row_ids(sd.open_export(out))) == list(range(40))
    # Both slots are free only once the loser has finished or been killed.
    spark.sparkContext.parallelize(range(2), 2).barrier().mapPartitions(lambda p: p).count()
    assert_each_once(out, range(40))


@pytest.mark.parametrize(
    "lost",
    [None, (ClientServerConnection, "connect_to_java_server"), (SparkContext, "cancelJobsWithTag")],
    ids=["nothing", "the next connection", "the cancel's connection"],
)
def test_ctrl_c_in_a_notebook_cancels_the_job_and_the_session_goes_on(
    spark, out, tmp_path, monkeypatch, lost
):
    """Now and then, the JVM closes the next connection along with the interrupted one."""
    driver, faults = os.getpid(), []
    if lost:
        faults.append(Py4JNetworkError("Answer from Java side is empty"))
        call = getattr(*lost)

        def unlucky(*arguments):
            if faults and sys.exception():  # the interrupt, or the broken pipe that it left
                raise faults.pop()
            call(*arguments)

        monkeypatch.setattr(*lost, unlucky)

    def interrupt(i):
        if i == 12:
            os.kill(driver, signal.SIGINT)
        if i % 20 >= 12:
            time.sleep(100)
            (tmp_path / "ran on").touch()
        return i

    with pytest.raises(KeyboardInterrupt):
        export_rdd(ids(spark).map(interrupt), out)
    export_rdd(ids(spark), out)  # gets a slot only once a task above has ended
    assert not faults
    assert not (tmp_path / "ran on").exists()
    assert_each_once(out, range(40))


def test_skipped_rows_are_kept_once_under_retries(spark, out, tmp_path):
    flag = tmp_path / "failed"

    def flaky(i):
        if i == 69_990 and first_time(flag):
            raise OSError("injected")
        return (i, "x" * 150 if i % 100 else "1")

    frame = spark.sparkContext.parallelize(range(70_000), 1).map(flaky).toDF("id long, x string")
    export = sd.export(frame, out, on_bad_row="skip")
    assert flag.exists()
    assert_each_once(out, range(0, 70_000, 100))
    lines = [
        line for f in (out / "_sparkdata/rejected").iterdir() for line in f.read_text().splitlines()
    ]
    kept = sorted(json.loads(line)["row"]["id"] for line in lines)
    assert (kept, export.num_rejected) == ([i for i in range(70_000) if i % 100], 69_300)
