"""The job that cluster.py submits. It notes what each of its two parts costs the driver."""

import json
import re
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

import sparkdata as sd

uri, rows, results, options = sys.argv[1], int(sys.argv[2]), sys.argv[3], json.loads(sys.argv[4])
processes, figures = {"python": psutil.Process(), "java": psutil.Process().parent()}, {}


@contextmanager
def measured(name):
    before = {kind: sum(process.cpu_times()[:2]) for kind, process in processes.items()}
    own = figures[name] = {"start": time.time()}
    yield
    own["stop"] = time.time()
    for kind, process in processes.items():
        status = Path(f"/proc/{process.pid}/status").read_text()
        own[kind] = sum(process.cpu_times()[:2]) - before[kind]
        own[f"{kind} peak"] = 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


def epoch(loader):
    return sum(batch.num_examples for batch in loader)


context = sd.spark_session().sparkContext
context.range(context.defaultParallelism).foreach(lambda _: sd.DataSet)  # starts the workers
features = {
    "dense": [sd.Numeric(f"n{i}", fill=0, log1p=True) for i in range(13)],
    "ids": [sd.Categorical(f"c{i}") for i in range(26)],
}
with measured("Export"):
    export = sd.export(
        f"{uri}/in", f"{uri}/out", features=features, label="click", storage_options=options
    )
with measured("Epoch"):
    counts = sd.run_on_executors(epoch, export, batch_size=4096, shuffle=True)
if sum(counts) != rows:
    raise SystemExit(f"{sum(counts):,} of {rows:,} rows were delivered")
Path(results).write_text(json.dumps(figures))
