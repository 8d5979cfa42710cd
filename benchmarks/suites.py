"""The suites by name. Each is a function of (report, folder, scale)."""

import multiprocessing
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.race import Report

SUITES = {
    "parquet": "export.from_parquet",
    "first-job": "export.first_job",
    "cold": "export.cold_start",
    "derived": "export.from_derived",
    "csv": "export.from_csv",
    "rows": "export.from_rows",
    "shuffle": "export.shuffled",
    "sizes": "click_log.sizes",
    "clicks": "click_log.run",
    "tokens": "tokens.run",
    "text": "text_export.run",
    "pictures": "images.from_folders",
    "photos": "photos.load",
    "photos-s3": "photos.from_s3",
    "photos-export": "photos.export",
    "colour": "colour.run",
    "sounds": "sounds.run",
    "floats": "load.floats",
    "images": "load.images",
    "ray": "ray_peer.run",
    "mix": "load.mixed",
    "select": "parts.one_array",
    "examples": "parts.random_access",
    "living": "living.run",
    "windows": "windows.run",
    "epochs": "load.later_epochs",
    "s3": "load.from_s3",
    "latency": "remote.run",
    "requests": "remote.requests",
    "start": "load.first_batch",
    "device": "device.run",
    "host": "host.run",
    "release": "second_release.run",
    "scale": "scale.run",
    "scale-text": "scale.texts",
    "cluster": "cluster.run",
}


def run_suite(name, rounds, scale):
    multiprocessing.set_start_method("fork", force=True)  # what the peers expect on Linux
    module, function = SUITES[name].split(".")
    report = Report(rounds)
    with tempfile.TemporaryDirectory(prefix="sparkdata-bench-") as folder:
        getattr(import_module(f"benchmarks.{module}"), function)(report, Path(folder), scale)
    return {"rates": report.rates, "ratios": report.ratios}
