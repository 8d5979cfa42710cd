"""One export and one epoch on a standalone cluster, with S3 30 ms away: is the driver the limit?

Spark's event log tells how long no task was running, which is all that the driver can hold up.
"""

import json
from pathlib import Path

import fsspec

from benchmarks import click_log, workloads
from benchmarks.remote import LATENCY, options_with_latency
from tests.support.cluster import spark_cluster, zip_package
from tests.support.servers import s3_server

WORKERS, MB = 3, 1 << 20
DRIVER = Path(__file__).with_name("cluster_driver.py")


def task_spans(folder):
    events = (line for file in folder.rglob("events*") for line in file.read_text().splitlines())
    ends = (json.loads(line)["Task Info"] for line in events if "SparkListenerTaskEnd" in line[:40])
    return sorted((task["Launch Time"] / 1000, task["Finish Time"] / 1000) for task in ends)


def seconds_with_no_task(spans, start, stop):
    idle = 0
    for launched, finished in spans:
        if start <= finished and launched <= stop:
            idle, start = idle + max(launched - start, 0), finished
    return idle + max(stop - start, 0)


def run(report, folder, scale):
    print(f"\nA click log from S3 to S3, and an epoch of it, on {WORKERS} workers: one run each")
    with (
        s3_server() as s3,
        options_with_latency(s3, LATENCY) as far,
        spark_cluster(folder, far["endpoint_url"], WORKERS) as cluster,
    ):
        for rows in (int(500_000 * scale), int(5_000_000 * scale)):
            files = workloads.write_files(click_log.click_log(rows), folder / str(rows), "parquet")
            place = s3.place()
            store, root = fsspec.url_to_fs(place.uri, **place.options)
            store.put(str(files), f"{root}/in", recursive=True)
            package, figures = zip_package(folder), folder / "figures.json"
            words = "--py-files", package, DRIVER, place.uri, rows, figures, json.dumps(far)
            if (job := cluster.submit(*words, cwd=folder)).returncode:
                raise SystemExit(job.stdout[-3000:])
            spans = task_spans(folder / "events")
            for name, own in json.loads(figures.read_text()).items():
                idle = seconds_with_no_task(spans, own["start"], own["stop"])
                print(
                    f"  {name} of {rows:,} rows: {own['stop'] - own['start']:.1f} s, "
                    f"{idle:.1f} s with no task. The driver's Python: {own['python']:.1f} s of "
                    f"CPU, {own['python peak'] / MB:,.0f} MB; its JVM: {own['java']:.1f} s, "
                    f"{own['java peak'] / MB:,.0f} MB",
                    flush=True,
                )
