"""Export: 64 float32 and a label of 10 classes, from Parquet, CSV, a DataFrame and RDDs."""

import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import uuid
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset

import sparkdata as sd
from benchmarks import workloads
from benchmarks.race import Contender
from benchmarks.workloads import CLASSES, COLUMNS

IRIS = Path(__file__).parents[1] / "examples/data/iris.csv"
LABEL = {"label": -1, "num_classes": CLASSES}
ROW_BYTES = 4 * (COLUMNS + CLASSES)
FIRST_JOB = f"""
import sys, time
import sparkdata as sd
spark, (route, source, out) = sd.spark_session(), sys.argv[1:]
start = time.perf_counter()
if route == "export":
    sd.export(source, out, **{LABEL})
else:
    spark.read.parquet(source).write.parquet(out)
print(time.perf_counter() - start)
"""


def writer(folder, write, rows, count=lambda out: sd.open_export(out).num_examples):
    out = str(folder / "out")

    def count_and_clear(_):
        delivered = count(out)
        shutil.rmtree(out)
        return delivered

    return Contender(partial(write, out), rows, count_and_clear)


def parquet_rows(out):
    return pyarrow.dataset.dataset(out).count_rows()


def hand_over(frame):
    def discard(batches):
        yield pa.record_batch({"rows": [sum(len(batch) for batch in batches)]})

    return sum(row[0] for row in frame.mapInArrow(discard, "rows long").collect())


def write_bytes(rows, out):
    """As many as an export of these rows has, in one file, and waits for the disk as it does."""
    block = np.random.default_rng(0).bytes(ROW_BYTES * 10_000)
    os.mkdir(out)
    with open(f"{out}/bytes", "wb") as file:
        file.writelines(block[: ROW_BYTES * (rows - done)] for done in range(0, rows, 10_000))
        file.flush()
        os.fsync(file.fileno())


def bytes_rows(out):
    return os.path.getsize(f"{out}/bytes") // ROW_BYTES


def write_mosaic(frame, out):
    from streaming.base.converters import dataframe_to_mds

    columns = {**dict.fromkeys(frame.columns[:-1], "float32"), "y": "int32"}
    dataframe_to_mds(frame, merge_index=True, mds_kwargs={"out": out, "columns": columns})


def mosaic_rows(out):
    with open(f"{out}/index.json") as index:
        return sum(shard["samples"] for shard in json.load(index)["shards"])


def write_by_hand(frame, out):
    """What one writes without a library: NumPy for each row, and a file for each 256."""

    def write(rows):
        os.makedirs(out, exist_ok=True)
        features, labels = [], []

        def flush():
            with open(f"{out}/{uuid.uuid4().hex}-{len(features)}", "wb") as file:
                np.save(file, np.stack(features))
                np.save(file, np.stack(labels))
            features.clear()
            labels.clear()

        for row in rows:
            features.append(np.array(row[:COLUMNS], np.float32))
            labels.append(np.zeros(CLASSES, np.float32))
            labels[-1][row[COLUMNS]] = 1
            if len(features) == 256:
                flush()
        if features:
            flush()

    frame.rdd.foreachPartition(write)


def by_hand_rows(out):
    return sum(int(name.split("-")[1]) for name in os.listdir(out))


def write_datavec(frame, out):
    examples = frame.rdd.map(sd.DataVecDataSetFunction(COLUMNS, CLASSES))
    sd.RDDMiniBatches(256, examples).mini_batches().foreachPartition(sd.DataSetExportFunction(out))


def frame_of(spark, folder, rows):
    source = workloads.write_files(workloads.as_table(*workloads.floats(rows)), folder, "parquet")
    return source, spark.read.parquet(str(source))


def from_parquet(report, folder, scale):
    spark, rows = sd.spark_session(), int(2_000_000 * scale)
    source, frame = frame_of(spark, folder / "in", rows)
    contenders = {
        "export(Parquet paths)": writer(folder, partial(sd.export, source, **LABEL), rows),
        "export(DataFrame)": writer(folder, partial(sd.export, frame, **LABEL), rows),
        "df.write.parquet": writer(folder, frame.write.parquet, rows, parquet_rows),
        "bare Arrow hand-over": Contender(partial(hand_over, frame), rows),
        "the disk alone": writer(folder, partial(write_bytes, rows), rows, bytes_rows),
    }
    if importlib.util.find_spec("streaming"):
        few = frame_of(spark, folder / "few", rows // 10)[1]  # all would take minutes a round
        contenders["Mosaic"] = writer(folder, partial(write_mosaic, few), rows // 10, mosaic_rows)
    rates = report.race(f"Export of {rows:,} rows from Parquet", contenders)
    report.compare(rates, "export(Parquet paths)", "df.write.parquet", 10, 15)
    report.compare(rates, "export(Parquet paths)", "the disk alone")
    report.compare(rates, "export(DataFrame)", "df.write.parquet", 1.25)
    report.compare(rates, "export(DataFrame)", "Mosaic", 3.5)
    report.compare(rates, "export(DataFrame)", "bare Arrow hand-over", aim=1)


def first_job(report, folder, scale):
    """Each in a new session, whose start is not timed: no Python worker yet, and a cold JVM."""
    rows, out = int(2_000_000 * scale), folder / "out"
    table = workloads.as_table(*workloads.floats(rows))
    source = workloads.write_files(table, folder / "in", "parquet")
    counts = {"export": lambda out: sd.open_export(out).num_examples, "parquet": parquet_rows}
    seconds = {route: [] for route in counts}
    for _ in range(report.rounds):
        for route, count in counts.items():
            command = [sys.executable, "-c", FIRST_JOB, route, source, out]
            seconds[route].append(float(subprocess.check_output(command)))
            if count(out) != rows:
                raise SystemExit(f"{route} did not write {rows:,} rows")
            shutil.rmtree(out)
    ours, theirs = map(statistics.median, seconds.values())
    print(f"\nThe first job of a session, {rows:,} rows: {ours:.1f} s against {theirs:.1f} s")
    rates = {"export(Parquet paths)": rows / ours, "df.write.parquet": rows / theirs}
    report.compare(rates, *rates, 6, 12)


def cold_start(report, folder, scale):
    """Each in a new process. The command has no Spark, and all of its time counts."""
    rows, out = int(2_000_000 * scale), folder / "out"
    table = workloads.as_table(*workloads.floats(rows))
    source = workloads.write_files(table, folder / "in", "parquet")
    export = [sys.executable, "-m", "sparkdata", "export"]

    def timed(command, count, expected):
        start = time.perf_counter()
        printed = subprocess.check_output(command, stderr=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
        if count(out) != expected:
            raise SystemExit(f"{command} did not write {expected:,} rows")
        shutil.rmtree(out)
        return seconds, printed

    def examples(out):
        return sd.open_export(out).num_examples

    rounds = []
    for _ in range(report.rounds):
        iris, _ = timed([*export, IRIS, out, "--label=species"], examples, 150)
        flags = ["--label=-1", f"--num-classes={CLASSES}"]
        ours, _ = timed([*export, source, out, *flags], examples, rows)
        spark = [sys.executable, "-c", FIRST_JOB, "parquet", source, out]
        whole, printed = timed(spark, parquet_rows, rows)
        rounds.append((iris, ours, float(printed), whole))
    iris, ours, job, whole = map(statistics.median, zip(*rounds, strict=True))
    print(f"\nFrom a cold start: iris in {iris:.2f} s, and {rows:,} rows in {ours:.2f} s")
    print(f"df.write.parquet: {job:.1f} s, or {whole:.1f} s with the start of its session")
    report.compare(
        {"sparkdata export": rows / ours, "df.write.parquet": rows / job},
        "sparkdata export",
        "df.write.parquet",
        12,
    )


def shuffled(report, folder, scale):
    spark, rows = sd.spark_session(), int(2_000_000 * scale)
    source, frame = frame_of(spark, folder / "in", rows)
    contenders = {
        f"export({name}{', shuffle=True' * shuffle})": writer(
            folder, partial(sd.export, data, shuffle=shuffle, **LABEL), rows
        )
        for name, data in (("DataFrame", frame), ("Parquet paths", source))
        for shuffle in (False, True)
    }
    rates = report.race(f"Shuffled export of {rows:,} rows", contenders)
    report.compare(rates, "export(DataFrame, shuffle=True)", "export(DataFrame)", 1 / 3)
    report.compare(rates, "export(Parquet paths, shuffle=True)", "export(DataFrame)", 1 / 3)


def from_derived(report, folder, scale):
    """DataFrames that are no plain scan, so that paths cannot stand in for them."""
    # Spark's Parquet writer runs out of its default 1 GB on 500 columns.
    os.environ["PYSPARK_SUBMIT_ARGS"] = "--driver-memory 4g pyspark-shell"
    spark, rows = sd.spark_session(), int(1_000_000 * scale)
    _, frame = frame_of(spark, folder / "in", rows)
    names = frame.columns[:-1]
    lookup = spark.range(CLASSES).selectExpr(
        "int(id) as y", *(f"float(id + {i}) as z{i}" for i in range(16))
    )
    wide = [f"{names[i % COLUMNS]} + {i}f as w{i}" for i in range(500)]
    few = frame_of(spark, folder / "few", rows // 8)[1]
    cases = {
        "f * 2 on each column": (frame.selectExpr(*(f"{n} * 2 as {n}" for n in names), "y"), 1.7),
        "a join": (frame.join(lookup, "y").select(*names, *lookup.columns[1:], "y"), 1),
        "500 columns": (few.selectExpr(*wide, "y"), 1),
    }
    for name, (derived, must) in cases.items():
        count, sink = derived.count(), derived.write.format("noop").mode("overwrite")
        contenders = {
            "export(DataFrame)": writer(folder, partial(sd.export, derived, **LABEL), count),
            "df.write.parquet": writer(folder, derived.write.parquet, count, parquet_rows),
            "noop sink": Contender(sink.save, count, lambda _, derived=derived: derived.count()),
        }
        rates = report.race(f"Export of {count:,} derived rows: {name}", contenders)
        report.compare(rates, "export(DataFrame)", "df.write.parquet", must)
        report.compare(rates, "export(DataFrame)", "noop sink", aim=0.8)


def from_rows(report, folder, scale):
    spark, rows = sd.spark_session(), int(500_000 * scale)
    _, frame = frame_of(spark, folder / "in", rows)
    contenders = {
        "DataVec, mini-batches, export": writer(folder, partial(write_datavec, frame), rows),
        "per-row loop by hand": writer(folder, partial(write_by_hand, frame), rows, by_hand_rows),
    }
    report.compare(report.race(f"Export of {rows:,} Rows", contenders), *contenders, 1, 1.5)


def from_csv(report, folder, scale):
    spark, rows = sd.spark_session(), int(1_000_000 * scale)
    source = workloads.write_files(
        workloads.as_table(*workloads.floats(rows)), folder / "in", "csv"
    )
    frame = spark.read.csv(
        str(source), ", ".join([*(f"x{i} float" for i in range(COLUMNS)), "y int"])
    )

    def write_lines(out):
        exporter = sd.StringToDataSetExportFunction(
            out, sd.CSVRecordReader(), 256, False, -1, CLASSES
        )
        spark.sparkContext.textFile(str(source)).foreachPartition(exporter)

    contenders = {
        "export(CSV paths)": writer(folder, partial(sd.export, source, **LABEL), rows),
        "StringToDataSetExportFunction": writer(folder, write_lines, rows),
        "Spark CSV to Parquet": writer(folder, frame.write.parquet, rows, parquet_rows),
    }
    rates = report.race(f"Export of {rows:,} rows from CSV", contenders)
    report.compare(rates, "export(CSV paths)", "Spark CSV to Parquet", 2.5, 4)
    report.compare(rates, "StringToDataSetExportFunction", "Spark CSV to Parquet", 1.3, 2)
