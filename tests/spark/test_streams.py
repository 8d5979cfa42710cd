import pickle
import runpy
import shutil
import subprocess
import sys
from datetime import datetime

import pytest
from pyspark import InheritableThread
from pyspark.errors import StreamingQueryException
from pyspark.streaming import StreamingContext

import sparkdata as sd
from tests.support.exports import numbered, row_ids
from tests.support.tables import REPOSITORY
from tests.support.waiting import wait_until
from tests.support.writers import assert_each_once

LABELS = {"label": "y", "num_classes": 3}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def lines(start, stop):
    return [f"{i},{i % 3}" for i in range(start, stop)]


def drop(inbox, start, stop):
    (inbox / f"{start}.csv").write_text("\n".join(lines(start, stop)))


def frame(spark, start, stop):
    return spark.range(start, stop).selectExpr("id", "id % 3 as y")


def catch_up(stream, sink, checkpoint, mode="append"):
    writer = stream.writeStream.foreachBatch(sink).option("checkpointLocation", str(checkpoint))
    writer.outputMode(mode).trigger(availableNow=True).start().awaitTermination()


def test_a_replay_adds_nothing_and_a_new_query_is_kept(spark, inbox, out, tmp_path):
    stream = spark.readStream.csv(str(inbox), "id long, y int")
    exporter = sd.StreamExporter(out, **LABELS)

    def die_before_sparks_commit(batch, batch_id):
        exporter(batch, batch_id)
        raise OSError("injected")

    drop(inbox, 0, 10)
    with pytest.raises(StreamingQueryException):
        catch_up(stream, die_before_sparks_commit, tmp_path / "first")
    growing = sd.DataLoader(out, 4)
    drop(inbox, 10, 20)
    catch_up(stream.repartition(3), sd.StreamExporter(out, **LABELS), tmp_path / "first")
    assert_each_once(out, range(20))
    assert row_ids(growing) == list(range(10))

    catch_up(stream.selectExpr("id + 20 as id", "y"), exporter, tmp_path / "second")
    assert_each_once(out, range(40))


def test_a_stateful_query_survives_a_replay(spark, inbox, out, tmp_path):
    stream = spark.readStream.csv(str(inbox), "id long, y int").dropDuplicates(["id"])
    drop(inbox, 0, 10)
    catch_up(stream, sd.StreamExporter(out, **LABELS), tmp_path / "checkpoint")
    for path in (tmp_path / "checkpoint/commits").iterdir():
        path.unlink()
    drop(inbox, 5, 15)
    catch_up(stream, sd.StreamExporter(out, **LABELS), tmp_path / "checkpoint")
    assert_each_once(out, range(15))


def test_each_write_of_one_batch_is_kept_and_replayed_by_itself(spark, inbox, out, tmp_path):
    stream, failures = spark.readStream.csv(str(inbox), "id long, y int"), [OSError("injected")]

    def write(batch, batch_id):
        for y in (0, 0, 1):
            sd.StreamExporter(out, **LABELS)(batch.where(f"y = {y}"), batch_id)
        rows = batch.where("y = 2 and id < 5")
        thread = InheritableThread(lambda: sd.export(rows, out, mode="append"))
        thread.start()
        thread.join()
        if failures:
            raise failures.pop()
        sd.export(batch.where("y = 2 and id >= 5"), out, mode="append")

    drop(inbox, 0, 10)
    with pytest.raises(StreamingQueryException, match="injected"):
        catch_up(stream, write, tmp_path / "checkpoint")
    catch_up(stream, write, tmp_path / "checkpoint")
    assert_each_once(out, range(10))


def test_a_replay_may_reorder_partitions_and_swap_one_again(spark, inbox, out, tmp_path):
    stream, days = spark.readStream.csv(str(inbox), "id long, y int"), [["b", "a"], ["a"]]

    def write(batch, batch_id):
        sd.export(batch.where("id = 0"), out, partition="c", mode="replace", **LABELS)
        sd.export(batch.where("id = 1"), out, partition="c", mode="append")
        for day in days.pop():
            rows = batch.where("id = 2" if day == "a" else "id = 3")
            sd.StreamExporter(out, partition=day, **LABELS)(rows, batch_id)
        if days:
            raise OSError("injected")

    drop(inbox, 0, 4)
    with pytest.raises(StreamingQueryException, match="injected"):
        catch_up(stream, write, tmp_path / "checkpoint")
    catch_up(stream, write, tmp_path / "checkpoint")
    assert sorted(row_ids(sd.open_export(out))) == [0, 1, 2, 3]


def test_a_query_that_begins_again_is_refused(spark, inbox, out, tmp_path):
    stream, checkpoint = spark.readStream.csv(str(inbox), "id long, y int"), tmp_path / "checkpoint"
    for start in (0, 10):
        drop(inbox, start, start + 10)
        catch_up(stream, sd.StreamExporter(out, **LABELS), checkpoint)
    for name in ("commits", "offsets", "sources"):
        shutil.rmtree(checkpoint / name)
    with pytest.raises(StreamingQueryException, match="gone back to batch 0"):
        catch_up(stream, sd.StreamExporter(out, **LABELS), checkpoint)


def test_with_no_query_id_the_rows_tell_a_replay(spark, out):
    exporter, restarted, other = (sd.StreamExporter(out, stream_id="s", **LABELS) for _ in range(3))
    exporter(frame(spark, 0, 4), 0)
    with pytest.raises(sd.UsageError, match="Pass another stream_id="):
        other(frame(spark, 20, 24), 0)
    restarted(frame(spark, 0, 4).repartition(3), 0)
    restarted(frame(spark, 4, 8), 0)
    assert_each_once(out, range(8))


@pytest.mark.servers
def test_changed_results_leave_no_stale_rows(spark, inbox, out, tmp_path):
    rows = spark.readStream.csv(str(inbox), "id long, y int")
    counts = rows.selectExpr("count(*) n").where("n < 5")
    for start, expected in [(0, [2]), (2, [4]), (4, [])]:
        drop(inbox, start, start + 2)
        catch_up(counts, sd.StreamExporter(out), tmp_path / "complete", "complete")
        assert row_ids(sd.open_export(out)) == expected
    with pytest.raises(StreamingQueryException, match="pass partition="):
        catch_up(counts, sd.StreamExporter(out), tmp_path / "another", "complete")
    by_count = sd.StreamExporter(tmp_path / "counts", features="n", partition_by="n")
    with pytest.raises(StreamingQueryException, match="would keep the partitions"):
        catch_up(counts, by_count, tmp_path / "by count", "complete")
    with pytest.raises(StreamingQueryException, match="changes rows of earlier ones"):
        catch_up(counts, sd.StreamExporter(out), tmp_path / "update", "update")
    catch_up(rows, sd.StreamExporter(tmp_path / "rows"), tmp_path / "stateless", "update")
    assert_each_once(tmp_path / "rows", range(6))


def test_empty_triggers_write_nothing(spark, out):
    exporter = sd.StreamExporter(out, stream_id="s", **LABELS)
    exporter(frame(spark, 0, 0), 0)
    assert not out.exists()
    exporter(frame(spark, 0, 4), 1)
    exporter(frame(spark, 0, 4).where("id > 9"), 2)
    assert sd.open_export(out).version == 0


def test_replays_are_known_after_an_overwrite(spark, out):
    exporter = sd.StreamExporter(out, stream_id="s", **LABELS)
    exporter(frame(spark, 0, 4), 0)
    sd.export(frame(spark, 10, 14), out, mode="overwrite", **LABELS)
    exporter(frame(spark, 0, 4), 0)
    assert_each_once(out, range(10, 14))


def test_skipping_keeps_a_bad_row_from_blocking_the_stream(spark, out, caplog):
    batches = [["0,0", "1,9", "2,2"], ["x,0"], ["3,0"]]
    frames = [spark.createDataFrame([(line,) for line in b], "value string") for b in batches]
    options = {"reader": sd.CSVRecordReader(header=False), "label": 1, "num_classes": 3}
    with pytest.raises(sd.DataError, match="9"):
        sd.StreamExporter(out, stream_id="s", **options)(frames[0], 0)
    exporter = sd.StreamExporter(out, stream_id="s", on_bad_row="skip", **options)
    for batch_id in (0, 1, 1, 2):
        exporter(frames[batch_id].coalesce(1), batch_id)
    export = sd.open_export(out)
    assert (row_ids(export), export.num_rejected) == ([0, 2, 3], 2)
    assert export.class_counts == {0: 2, 1: 0, 2: 1}
    (warning,) = [each for each in caplog.messages if "Every row of a batch is bad" in each]
    assert 'expected a number, found "x"' in warning


def test_what_a_first_batch_cannot_settle_is_refused(spark, out):
    with pytest.raises(sd.UsageError, match="num_classes"):
        sd.StreamExporter(out, label="y")
    with pytest.raises(sd.UsageError, match="like="):
        sd.StreamExporter(out, features=sd.Categorical("y"), stream_id="s")(frame(spark, 0, 4), 0)
    with pytest.raises(sd.UsageError, match="stream_id"):
        sd.StreamExporter(out, **LABELS)(frame(spark, 0, 4), 0)


def test_a_dstream_batch_replayed_from_a_checkpoint_adds_nothing(spark, out):
    exporter = sd.StreamExporter(out)
    rdd = spark.sparkContext.parallelize([numbered(0, 5), numbered(5, 10)], 2)
    exporter(datetime(2026, 1, 1, 0, 0, 1), rdd)
    restored = pickle.loads(pickle.dumps(exporter))
    restored(datetime(2026, 1, 1, 0, 0, 1), rdd.coalesce(1))
    restored(datetime(2026, 1, 1, 0, 0, 0), spark.sparkContext.parallelize([numbered(10, 15)]))
    assert_each_once(out, range(15))


def test_both_dstream_forms_over_many_micro_batches(spark, tmp_path):
    streaming = StreamingContext(spark.sparkContext, 0.5)
    batches = [lines(0, 7), [], lines(7, 8), lines(8, 20)]
    stream = streaming.queueStream([spark.sparkContext.parallelize(b, 2) for b in batches])
    reader = sd.CSVRecordReader()
    bare = sd.StringToDataSetExportFunction(tmp_path / "bare", reader, 4, False, 1, 3)
    exporter = sd.StreamExporter(tmp_path / "once", reader=reader, label=1, num_classes=3)
    finished = []
    stream.foreachRDD(lambda rdd: rdd.foreachPartition(bare))
    stream.foreachRDD(exporter)
    stream.map(lambda line: "10" + line.zfill(4)).foreachRDD(exporter)
    stream.foreachRDD(lambda rdd: finished.append(rdd))
    streaming.start()
    try:
        wait_until(lambda: streaming.awaitTerminationOrTimeout(0.01) or len(finished) > 3, 200)
    finally:
        streaming.stop(stopSparkContext=False)
    assert_each_once(tmp_path / "bare", range(20))
    assert_each_once(tmp_path / "once", [*range(20), *range(1000, 1020)])
    assert sd.open_export(tmp_path / "bare").version == 2


@pytest.mark.servers
def test_the_bare_idiom_adds_nothing_when_its_driver_is_restored(inbox, out, tmp_path):
    drop(inbox, 0, 10)
    driver = [sys.executable, REPOSITORY / "tests/support/dstream_driver.py", tmp_path]
    assert [subprocess.run(driver, timeout=300).returncode for _ in range(2)] == [3, 0]
    assert_each_once(out, range(10))


def test_the_example_trains_on_each_row_of_a_running_stream(spark, tmp_path):
    hits = runpy.run_path(str(REPOSITORY / "examples/follow_stream.py"))["main"](tmp_path, 3)
    assert (len(hits), sd.open_export(tmp_path).version) == (1797, 2)
    assert sum(hits[-500:]) > 425
