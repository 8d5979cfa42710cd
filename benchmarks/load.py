"""Load: one shuffled epoch in batches of 256, with checksums on and default settings."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import fsspec
import numpy as np

import sparkdata as sd
from benchmarks import peers, workloads
from benchmarks.race import Contender
from tests.support.servers import s3_server

FIRST_BATCH = """
import sys, time
start = time.perf_counter()
import sparkdata as sd
next(iter(sd.DataLoader(sys.argv[1], 256, shuffle=sys.argv[2] == "shuffled")))
print(time.perf_counter() - start)
"""


def export_of(folder, features, labels, uri=None, storage_options=None):
    """Labels are class indices, as the peers store them."""
    source = workloads.write_files(workloads.as_table(features, labels), folder / "in", "parquet")
    image = sd.Array("x", shape=features.shape[1:], dtype="uint8") if features.ndim > 2 else None
    options = {"label": "y", "num_classes": workloads.CLASSES, "one_hot": False}
    uri = uri or folder / "export"
    return sd.export(source, uri, features=image, storage_options=storage_options, **options)


def epochs(batches, rows):
    """Every loader pays the same small price for noting which examples came."""
    return Contender(
        lambda: list(map(workloads.numbers_of, batches())), rows, workloads.count_distinct
    )


def streamed(loader):
    """An epoch that reads its files, though they fit the window: closing drops what was kept."""
    with loader:
        yield from loader


def ours(export, **options):
    loader = sd.DataLoader(export, peers.BATCH, shuffle=True, **options)
    return epochs(lambda: (batch.features for batch in loader), export.num_examples)


def race_peers(report, folder, title, features, labels):
    """A peer counts with the best of its settings."""
    contenders, settings_of = {"sparkdata": ours(export_of(folder, features, labels))}, {}
    for index, (name, prepare, share) in enumerate(peers.installed()):
        rows = int(len(features) * share) // 1024 * 1024 if share < 1 else len(features)
        rows = max(rows, min(len(features), 10_240))
        for setting, batches in prepare(
            folder / str(index), features[:rows], labels[:rows]
        ).items():
            label = f"{name} ({setting})" if setting else name
            contenders[label] = epochs(batches, rows)
            settings_of.setdefault(name, []).append(label)
    rates = report.race(f"Shuffled epoch of {len(features):,} x {title}", contenders)
    rates = rates | {name: max(map(rates.get, labels)) for name, labels in settings_of.items()}
    for name in ("LitData, whole batches", "Mosaic, whole batches", "Grain, in RAM"):
        report.compare(rates, "sparkdata", name)
    return rates


def floats(report, folder, scale):
    rates = race_peers(report, folder, "64 float32", *workloads.floats(int(2_000_000 * scale)))
    report.compare(rates, "sparkdata", "by-hand Parquet", 2.5)
    report.compare(rates, "sparkdata", "LitData", 40)
    report.compare(rates, "sparkdata", "in-RAM gather", 0.6, 0.9)


def images(report, folder, scale):
    rates = race_peers(report, folder, "3x32x32 uint8", *workloads.images(int(200_000 * scale)))
    rates["fastest in-RAM peer"] = max(rate for name, rate in rates.items() if "in RAM" in name)
    report.compare(rates, "sparkdata", "LitData", 10)
    report.compare(rates, "sparkdata", "fastest in-RAM peer", 2)
    report.compare(rates, "sparkdata", "in-RAM gather", 0.45, 0.8)


def mixed(report, folder, scale):
    features, labels = workloads.floats(int(2_000_000 * scale))
    export = export_of(folder, features, labels)
    tenths = zip(np.array_split(features, 10), np.array_split(labels, 10), strict=True)
    sources = [export_of(folder / str(number), *tenth) for number, tenth in enumerate(tenths)]
    contenders = {
        "one export": ours(export),
        "a mix of ten": ours(sd.mix(sources)),
        "virtual_ranks=8": ours(export, virtual_ranks=8),
    }
    rates = report.race(f"Shuffled epoch of {len(features):,} x 64 float32, in parts", contenders)
    report.compare(rates, "a mix of ten", "one export", 0.7)
    report.compare(rates, "virtual_ranks=8", "one export", 0.8, 1)


def later_epochs(report, folder, scale):
    """Of exports that fit the window, which are read in the round that warms up."""
    sizes = {"64 float32": (workloads.floats, 900_000), "3x32x32 uint8": (workloads.images, 80_000)}
    for title, (make, rows) in sizes.items():
        features, labels = make(int(rows * scale))
        contenders = {
            "sparkdata": ours(export_of(folder / title, features, labels)),
            "in-RAM gather": epochs(peers.gather_in_ram(None, features, labels)[""], len(labels)),
        }
        rates = report.race(f"Later epochs of {len(labels):,} x {title}", contenders)
        report.compare(rates, *contenders, 0.8, 1.5)


def from_s3(report, folder, scale):
    with s3_server() as s3:
        place = s3.place()
        data = workloads.floats(int(4_000_000 * scale))
        export = export_of(folder, *data, place.uri, place.options)
        fs, root = fsspec.url_to_fs(place.uri, **place.options)

        def download(shard):
            size = len(fs.cat_file(f"{root}/{shard.name}"))
            return shard.num_examples if size == shard.size else 0

        def download_all(threads):
            with ThreadPoolExecutor(threads) as pool:
                return sum(pool.map(download, export.shards))

        plain = {
            f"downloads, {n} at once": Contender(partial(download_all, n), export.num_examples)
            for n in (2, 8)
        }
        rates = report.race("Shuffled epoch from S3", {"sparkdata": ours(export), **plain})
    rates["plain parallel downloads"] = max(map(rates.get, plain))
    report.compare(rates, "sparkdata", "plain parallel downloads", 0.7, 0.9)


def first_batch(report, folder, scale):
    export = export_of(folder, *workloads.floats(int(2_000_000 * scale)))
    print("\n`import sparkdata` and a first batch, in a new process (must: 1 s; aim: 0.3 s)")
    for order in ("in order", "shuffled"):
        command = [sys.executable, "-c", FIRST_BATCH, export.uri, order]
        times = sorted(float(subprocess.check_output(command)) for _ in range(7))
        print(f"  {order}: {times[3]:.2f} s, median of 7")
