"""How time and memory grow: at ten times the rows, and up to 100,000 shards."""

import json
import multiprocessing
import shutil
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import sparkdata as sd
from benchmarks import click_log, text_export, tokens, workloads

MB = 1 << 20


@contextmanager
def measured(title):
    """Prints the time, and the peak resident memory of this process and its largest worker."""
    peaks, done, me = (
        {"this process": 0, "a task": 0, "JVM": 0},
        threading.Event(),
        psutil.Process(),
    )

    def sample():
        children, found = [], 0
        while not done.wait(0.01):
            if time.monotonic() > found + 0.25:
                children, found = me.children(recursive=True), time.monotonic()
            for process in (me, *children):
                with suppress(psutil.Error):
                    kind = "JVM" if process.name() == "java" else "a task"
                    kind = "this process" if process is me else kind
                    peaks[kind] = max(peaks[kind], process.memory_info().rss)

    sampler = threading.Thread(target=sample)
    sampler.start()
    start = time.perf_counter()
    try:
        yield
    finally:
        seconds = time.perf_counter() - start
        done.set()
        sampler.join()
    memory = ", ".join(f"{kind} {peak / MB:,.0f} MB" for kind, peak in peaks.items() if peak)
    print(f"  {title:48} {seconds:6.2f} s   {memory}", flush=True)


def alone(function, *arguments):
    """In a new process, since a peak never comes down again."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(function, *arguments).result()


def remove(*folders):
    """As soon as a case is over, since each takes several GB."""
    for folder in folders:
        shutil.rmtree(folder)


def expect(found, rows):
    if found != rows:
        raise SystemExit(f"{found:,} of {rows:,} rows were delivered")


def write_floats(source, rows):
    workloads.write_files(workloads.as_table(*workloads.floats(rows)), source, "parquet")


def write_wide_rows(source, rows):
    pixels = np.random.default_rng(0).integers(0, 256, (rows, 1, MB), np.uint8)
    workloads.write_files(workloads.as_table(pixels, np.arange(rows) % 10), source, "parquet")


def export(source, out, rows, what, **options):
    spark = sd.spark_session()
    spark.range(2, numPartitions=2).rdd.foreach(lambda _: sd.DataSet)  # starts the workers
    with measured(f"export {rows:,} {what}"):
        written = sd.export(source, out, label="y", num_classes=workloads.CLASSES, **options)
    expect(written.num_examples, rows)


def export_wide_rows(source, out, rows):
    export(source, out, rows, "rows of 1 MB", features=sd.Array("x", dtype="uint8"))


def export_clicks(source, out, rows):
    spark = sd.spark_session()
    frame = spark.read.parquet(str(source))
    click_log.write_export(frame.limit(20_000), f"{out}-warm-up")
    with measured(f"export {rows:,} clicks from a DataFrame"):
        click_log.write_export(frame, out)
    expect(sd.open_export(out).num_examples, rows)


def write_clicks(source, rows):
    workloads.write_files(click_log.click_log(rows), source, "parquet")


def write_corpus(source, documents, longest):
    tokens.write_documents(tokens.documents(documents, longest), source)


def export_corpus(source, out, what, pack):
    sd.spark_session().range(2, numPartitions=2).rdd.foreach(lambda _: sd.DataSet)
    with measured(f"{'pack' if pack else 'export'} {what}"):
        sd.export(source, out, features=tokens.IDS, pack=pack, layout="compact")


def corpora(folder, scale):
    few, many = int(300_000 * scale), int(3_000_000 * scale)
    for count, longest in ((few, tokens.ROW), (many, tokens.ROW), (few, 1_000_000)):
        source = folder / f"corpus-{count}-{longest}"
        alone(write_corpus, source, count, longest)
        for pack in (tokens.ROW, None):
            what = f"{count:,} documents of up to {longest:,}"
            alone(export_corpus, source, out := folder / "corpus-out", what, pack)
            alone(load, out, sd.open_export(out).num_examples, tokens.BATCH)
            shutil.rmtree(out)
        shutil.rmtree(source)


def write_texts(source, copies, is_chat, is_long):
    """So many times 10 million characters. The first 10 million may be one document."""
    texts = text_export.documents(10_000_000)
    source.mkdir()
    for number in range(copies):
        own = ["".join(texts)] if is_long and not number else texts
        if is_chat:
            turns = ([("user", "Go on."), ("assistant", text)] for text in own)
            own = [json.dumps([{"role": r, "content": c} for r, c in chat]) for chat in turns]
        pq.write_table(pa.table({"text": own}), source / f"{number}.parquet")


def export_texts(source, out, what, is_chat):
    spec = (sd.Chat if is_chat else sd.Tokens)("text", text_export.TOKENIZER)
    sd.spark_session().range(2, numPartitions=2).rdd.foreach(lambda _: sd.DataSet)
    with measured(what):
        sd.export(source, out, features=spec, pack=sd.Pack(tokens.ROW, too_long="split"))


def texts(report, folder, scale):
    """The smallest corpus fills a shard in each task."""
    print("\nTime and peak memory of tokenizing and packing, one run each")
    source, out, few = folder / "texts", folder / "out", max(int(6 * scale), 1)
    for is_chat, copies in ((False, few), (True, max(few // 2, 1))):
        for count, is_long in ((copies, False), (10 * copies, False), (copies, True)):
            what = f"{10 * count:,} M characters of {'chats' if is_chat else 'text'}"
            alone(write_texts, source, count, is_chat, is_long)
            alone(export_texts, source, out, what + ", 10 M in one" * is_long, is_chat)
            remove(source, out)


def load(out, rows, batch_size=256):
    with measured(f"  a shuffled epoch of them, batches of {batch_size}"):
        loader = sd.DataLoader(out, batch_size, shuffle=True)
        expect(sum(batch.num_examples for batch in loader), rows)


def export_shards(out, shards):
    context = sd.spark_session().sparkContext
    rows = context.parallelize(range(shards), 20).map(lambda i: sd.DataSet(np.float32([[i]])))
    context.parallelize(range(2), 2).foreach(lambda _: sd.DataSet)
    with measured(f"export {shards:,} shards"):
        cpu = time.thread_time()
        rows.foreachPartition(sd.DataSetExportFunction(out))
        cpu = time.thread_time() - cpu
    print(f"    of which the driver's own thread worked for {cpu:.2f} s")


def open_shards(out, shards):
    with measured("  open them, and load a first shuffled batch"):
        opened = sd.open_export(out)
        next(iter(sd.DataLoader(opened, 256, shuffle=True, shuffle_window=4096)))
    expect(len(opened.shards), shards)


def run(report, folder, scale):
    print("\nTime and peak memory, one run each")
    source, out = folder / "in", folder / "out"
    for rows in (int(800_000 * scale), int(8_000_000 * scale)):
        alone(write_floats, source, rows)
        alone(export, source, out, rows, "rows of 64 float32")
        alone(load, out, rows)
        remove(source, out)
    for rows in (int(200 * scale), int(2000 * scale)):
        alone(write_wide_rows, source, rows)
        alone(export_wide_rows, source, out, rows)
        alone(load, out, rows, 8)
        remove(source, out)
    for rows in (int(300_000 * scale), int(3_000_000 * scale)):
        alone(write_clicks, source, rows)
        alone(export_clicks, source, out, rows)
        remove(source, out, f"{out}-warm-up")
    corpora(folder, scale)
    for shards in (int(10_000 * scale), int(100_000 * scale)):
        alone(export_shards, folder / f"shards-{shards}", shards)
        alone(open_shards, folder / f"shards-{shards}", shards)
