"""What a loader costs the host, which shows on any machine whether it could feed a GPU."""

import statistics
import threading
import time
from functools import partial
from itertools import groupby
from unittest import mock

import numpy as np

import sparkdata as sd
from benchmarks import local_exports
from benchmarks.loaders import WORKLOADS, count_rows, shuffled, window_bytes
from benchmarks.race import Contender
from benchmarks.workloads import COLUMNS
from sparkdata.exports.read.reader import make_requests
from sparkdata.exports.read.requests import tuning_for
from sparkdata.exports.read.shards import open_shard
from sparkdata.loader.order.export_order import ExportOrder, ShardTable

ROWS = {"floats": 4 << 20, "images": 320 << 10}  # about 1 GB each, or four windows
LAYOUTS = ("dl4j", "compact")
CORES = 16


def run(report, folder, scale):
    for workload, rows in ROWS.items():
        exports = {
            layout: local_exports.write(
                workload, folder / workload / layout, int(rows * scale), layout
            )
            for layout in LAYOUTS
        }
        print(f"\n{exports['dl4j'].num_examples:,} {WORKLOADS[workload].description}")
        busiest_thread(report, workload, exports["dl4j"], scale)
        device_gather(report, workload, exports, scale)
        layouts(report, workload, exports, scale)


def thread_seconds(work, rows):
    """The CPU time of this thread and of each that Python starts for `work`, and of the process."""
    threads, seconds, start = [], [], threading.Thread.start

    def timed(run):
        try:
            run()
        finally:  # a thread's clock ends with it
            seconds.append(time.thread_time())

    def start_timed(thread):
        thread.run = partial(timed, thread.run)
        start(thread)
        threads.append(thread)

    with mock.patch.object(threading.Thread, "start", start_timed):
        own, process = time.thread_time(), time.process_time()
        delivered = work()
        for thread in threads:
            thread.join(10)
        own, process = time.thread_time() - own, time.process_time() - process
    if delivered != rows or len(seconds) != len(threads):
        left = len(threads) - len(seconds)
        raise SystemExit(f"{delivered:,} of {rows:,} rows were delivered; {left} threads are left")
    return [own, *seconds], process


def busiest_thread(report, workload, export, scale):
    """With more cores, a pass still takes as long as this thread."""
    scaler = sd.NormalizerStandardize(mean=[0.5] * COLUMNS, std=[0.3] * COLUMNS)
    options = {"preprocessor": scaler} if workload == "floats" else {}
    with (
        mock.patch("os.sched_getaffinity", return_value=set(range(CORES)), create=True),
        shuffled(workload, export, scale, **options) as loader,
    ):
        epoch = partial(count_rows, loader)
        _, *rounds = (thread_seconds(epoch, export.num_examples) for _ in range(report.rounds + 1))
    share = statistics.median(max(threads) / process for threads, process in rounds)
    name = f"normalized, as on {CORES} cores: the CPU time of the busiest of {len(rounds[-1][0])}"
    report.at_most(f"{name} threads", 100 * share, "%", 25, 10)


def device_gather(report, workload, exports, scale):
    """An OpenCL driver runs kernels and copies on threads of its own, which are not counted."""
    for layout, export in exports.items():
        try:
            loader = shuffled(workload, export, scale, device="opencl:0", device_memory="1GB")
        except sd.SetupError as error:
            return print(f"  gathered on the device: not run: {error}")
        works = partial(count_rows, loader), reading_alone(export, layout, scale)
        with loader:
            _, *rounds = (
                [sum(thread_seconds(work, export.num_examples)[0]) for work in works]
                for _ in range(report.rounds + 1)
            )
        gigabytes = sum(shard.size for shard in export.shards) / 1e9
        loading, reading = np.median(rounds, axis=0) / gigabytes
        print(
            f"  {layout}, core-seconds for a GB: {loading:.2f} gathered on "
            f"{loader.queue.device.name.strip()}, {reading:.2f} to read and check alone"
        )
        ratio = statistics.median(ours / alone for ours, alone in rounds)
        report.at_most(f"{layout}: the host's CPU time over reading alone", ratio, "x", 1.5, 1.1)
    return None


def reading_alone(export, layout, scale):
    """A function that fills a window with the runs of each of an epoch's windows, as stored."""
    readers = [open_shard(export._snapshot, shard) for shard in export.shards]
    order = ExportOrder(ShardTable.of(export.shards, None), 0, window_bytes(scale), 1)
    plans = list(order.windows([range(export.num_examples)]))
    rows, byte_order = max(plan.num_rows for plan in plans), ">" if layout == "dl4j" else "="
    tables = {
        slot: np.empty((rows, *shape), dtype.newbyteorder(byte_order))
        for slot, (shape, dtype) in readers[0].placed_shapes().items()
    }

    def read(plan):
        stop = 0
        for shard, runs in groupby(plan.runs, lambda run: run.shard):
            ranges = [range(run.start, run.stop) for run in runs]
            start, stop = stop, stop + sum(map(len, ranges))
            into = {slot: table[start:stop] for slot, table in tables.items()}
            make_requests([readers[shard].plan(ranges, into, tuning_for(True, None))], True)
        return stop

    return lambda: sum(map(read, plans))


def layouts(report, workload, exports, scale):
    """With no steps, which would hide a difference."""
    plain = partial(shuffled, workload, scale=scale, augment=(), preprocessor=None)
    contenders = {
        layout: Contender(partial(count_rows, plain(export)), export.num_examples)
        for layout, export in exports.items()
    }
    rates = report.race(f"Shuffled epoch of {workload} to NumPy, with no steps", contenders)
    report.compare(rates, "compact", "dl4j", 1)
