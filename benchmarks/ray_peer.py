"""Ray Data, in a race of its own, since its daemons would slow the other peers down."""

import logging
import os
from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks import load, workloads
from benchmarks.peers import BATCH

_BLOCK_BYTES = 32 << 20


def _start(folder):
    # Without this file, its usage module asks the clouds' metadata addresses where it runs.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ |= {
        "HOME": str(folder),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback, on Linux too
    }
    import ray

    ray.init(include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    return ray


def _epoch(data, **options):
    return (batch["x"] for batch in data.iter_batches(batch_size=BATCH, **options))


def _settings(ray, folder, features, labels):
    """Rows are tensors, not columns. Blocks come in random order, and are shuffled in a buffer."""
    count = max(2, features.nbytes // _BLOCK_BYTES)
    parts = zip(np.array_split(features, count), np.array_split(labels, count), strict=True)
    in_ram = ray.data.from_arrow(
        [pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(x), "y": y}) for x, y in parts]
    )
    in_ram.write_parquet(str(folder), compression="none")
    sources = {
        "Parquet": ray.data.read_parquet(str(folder), shuffle="files"),
        "in RAM": in_ram.randomize_block_order(),
    }
    return {
        f"Ray Data ({name}, buffer of {rows:,})": partial(
            _epoch, data, local_shuffle_buffer_size=rows
        )
        for name, data in sources.items()
        for rows in (1024, 16_384)
    }


def run(report, folder, scale):
    data = {
        "64 float32": workloads.floats(int(2_000_000 * scale)),
        "3x32x32 uint8": workloads.images(int(200_000 * scale)),
    }
    exports = {title: load.export_of(folder / title, *arrays) for title, arrays in data.items()}
    ray = _start(folder)
    try:
        for number, (title, (features, labels)) in enumerate(data.items()):
            rows = len(labels) // 4
            theirs = _settings(ray, folder / str(number), features[:rows], labels[:rows])
            contenders = {name: load.epochs(batches, rows) for name, batches in theirs.items()}
            contenders["sparkdata"] = load.ours(exports[title])
            rates = report.race(f"Shuffled epoch of {len(labels):,} x {title}", contenders)
            report.compare(rates, "sparkdata", max(theirs, key=rates.get))
    finally:
        ray.shutdown()
