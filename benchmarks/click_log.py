"""A click log of 13 counts and 26 categories, against Spark ML's indexer and assembler."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import sparkdata as sd
from benchmarks import workloads
from benchmarks.export import hand_over, parquet_rows, writer
from benchmarks.race import Contender

NUMBERS = [f"n{i}" for i in range(13)]
CATEGORIES = [f"c{i}" for i in range(26)]
CARDINALITIES = np.geomspace(4, 100_000, len(CATEGORIES)).astype(int)
NULL_SHARE, CLICK_SHARE = 0.1, 0.03


def click_log(rows):
    """Categories are eight hex digits, and a value's frequency falls with its rank."""
    rng = np.random.default_rng(0)

    def with_nulls(values):
        return pa.array(values, mask=rng.random(rows) < NULL_SHARE)

    columns = {name: with_nulls(rng.geometric(0.02, rows).astype(np.int32)) for name in NUMBERS}
    for name, count in zip(CATEGORIES, CARDINALITIES, strict=True):
        values = pa.array([f"{value:08x}" for value in rng.choice(2**32, count, replace=False)])
        columns[name] = values.take(with_nulls(((count + 1) ** rng.random(rows)).astype(int) - 1))
    return pa.table({**columns, "click": (rng.random(rows) < CLICK_SHARE).astype(np.int32)})


def write_export(source, out, **options):
    features = {
        "dense": [sd.Numeric(name, fill=0, log1p=True) for name in NUMBERS],
        "ids": [sd.Categorical(name) for name in CATEGORIES],
    }
    return sd.export(source, out, features=features, label="click", num_classes=2, **options)


def hand_over_twice(frame):
    """What Spark alone spends on any route that fits and then encodes in Python."""
    hand_over(frame.select(*CATEGORIES))
    return hand_over(frame)


def write_spark_ml(frame, out, tuned):
    """One indexer fits all the columns in one pass."""
    from pyspark.ml.feature import StringIndexer, VectorAssembler
    from pyspark.sql import functions as sql

    logs = [sql.log1p(sql.coalesce(name, sql.lit(0))).alias(name) for name in NUMBERS]
    frame = frame.select(*logs, *CATEGORIES, "click")
    ids = [f"{name}_id" for name in CATEGORIES]
    indexer = StringIndexer(inputCols=CATEGORIES, outputCols=ids, handleInvalid="keep")
    indexed = indexer.fit(frame).transform(frame)
    if tuned:  # the vocabularies then stay out of the vector's metadata, and so of the files
        bare_ids = (indexed[name].alias(name, metadata={}) for name in ids)
        indexed = indexed.select(*NUMBERS, *bare_ids, "click")
    assembled = VectorAssembler(inputCols=NUMBERS + ids, outputCol="features").transform(indexed)
    assembled.select("features", "click").write.parquet(out)


def contenders(spark, folder, rows):
    source = workloads.write_files(click_log(rows), folder / "in", "parquet")
    frame = spark.read.parquet(str(source))

    def spark_ml(tuned):
        return writer(folder, partial(write_spark_ml, frame, tuned=tuned), rows, parquet_rows)

    return {
        "export(click log DataFrame)": writer(
            folder, partial(write_export, frame, layout="dl4j"), rows
        ),
        "export(click log paths)": writer(
            folder, partial(write_export, source, layout="dl4j"), rows
        ),
        "Spark ML and Parquet": spark_ml(tuned=False),
        "Spark ML without its metadata": spark_ml(tuned=True),
        "two bare Arrow hand-overs": Contender(partial(hand_over_twice, frame), rows),
    }


def run(report, folder, scale):
    rows = int(1_000_000 * scale)
    racers = contenders(sd.spark_session(), folder, rows)
    rates = report.race(f"Export of a click log of {rows:,} rows", racers)
    report.compare(rates, "export(click log DataFrame)", "Spark ML and Parquet", 2.5, 4)
    report.compare(rates, "export(click log DataFrame)", "Spark ML without its metadata")
    report.compare(rates, "export(click log DataFrame)", "two bare Arrow hand-overs")
    report.compare(rates, "export(click log paths)", "Spark ML without its metadata")


def bytes_in(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def sizes(report, folder, scale):
    """An export's folder counts whole, with its vocabularies."""
    table = click_log(int(1_000_000 * scale))
    source = workloads.write_files(table, folder / "in", "parquet")
    parquet = {"the Parquet source": bytes_in(source)}
    for codec in ("snappy", "zstd"):
        pq.write_table(table, folder / codec, compression=codec)
        parquet[f"Parquet with dictionaries and {codec}"] = (folder / codec).stat().st_size
    print(f"\nBytes on disk of a click log of {len(table):,} rows")
    for layout, compression in (("dl4j", None), ("compact", None), ("compact", "zstd")):
        out = folder / f"{layout}-{compression}"
        write_export(source, out, layout=layout, compression=compression)
        for name, size in parquet.items() if compression else list(parquet.items())[:1]:
            targets = (1.5, 1) if compression and "zstd" not in name else ()
            report.at_most(f"{compression or layout} / {name}", bytes_in(out) / size, "x", *targets)
